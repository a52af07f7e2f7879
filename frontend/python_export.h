// Some files only their own framework can read. A module of our Python package then converts one,
// in a process of its own.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace dpuforge::frontend {

// For a program that is itself Python. Any other uses the one beside it, or else that on the path.
void UsePython(const std::string& interpreter);

class PythonExport {
 public:
  // Runs dpuforge._EXTRA.export on `path`. Throws Error with that module's message, or with the
  // command that installs the `extra`.
  PythonExport(const std::string& extra, const std::string& path,
               const std::vector<std::string>& arguments);

  // What the module reports. Its "model" is a file that lasts as long as this does.
  [[nodiscard]] const std::string& at(const std::string& key) const { return results_.at(key); }

 private:
  struct Folder {
    Folder();
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder();
    std::filesystem::path path;
  };

  Folder folder_;
  std::map<std::string, std::string> results_;
};

}  // namespace dpuforge::frontend
