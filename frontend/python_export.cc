#include "frontend/python_export.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/interrupt.h"

namespace dpuforge::frontend {
namespace {

namespace fs = std::filesystem;

std::string& ChosenPython() {
  static std::string interpreter;
  return interpreter;
}

std::string Python() {
  if (!ChosenPython().empty()) return ChosenPython();
  std::error_code ignored;
  const fs::path beside = fs::read_symlink("/proc/self/exe", ignored).parent_path() / "python3";
  return fs::exists(beside, ignored) ? beside : "python3";
}

// What it prints goes to standard error, so that ours may be JSON.
void RunToEnd(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  if (posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0) {
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  posix_spawn_file_actions_destroy(&actions);
}

}  // namespace

void UsePython(const std::string& interpreter) { ChosenPython() = interpreter; }

PythonExport::Folder::Folder() {
  std::error_code ignored;
  std::string name = fs::temp_directory_path(ignored) / "dpuforge-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Error("cannot make the folder '{}'; set TMPDIR", name);
  path = name;
}

PythonExport::Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

PythonExport::PythonExport(const std::string& extra, const std::string& path,
                           const std::vector<std::string>& arguments) {
  // With `-m`, Python would prefer modules in the current folder, which may be a stranger's.
  const std::string program = fmt::format(
      "import sys; sys.path[:] = filter(None, sys.path); "
      "from dpuforge._{}.export import main; main(*sys.argv[1:])",
      extra);
  std::vector<std::string> words = {Python(), "-c", program, path, folder_.path};
  words.insert(words.end(), arguments.begin(), arguments.end());
  RunToEnd(words);
  CheckInterrupt();
  const fs::path report = folder_.path / "result.json";
  if (std::error_code ignored; !fs::exists(report, ignored)) {
    throw Error("'{}' needs Python with `pip install 'dpuforge[{}]'`, and '{}' could not export it",
                path, extra, words[0]);
  }
  nlohmann::json::parse(ReadFile(report)).get_to(results_);
  if (results_.contains("error")) throw Error("{}", at("error"));
}

}  // namespace dpuforge::frontend
