#include "cli/dpuforge/checkpoint.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace dpuforge::cli {
namespace {

namespace fs = std::filesystem;

// That of the environment in which this program is installed.
std::string Python() {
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

bool IsCheckpoint(const std::string& path) { return Extension(path) == ".pt"; }

ExportedCheckpoint::ExportedCheckpoint(const std::string& path, const xir::Shape& input_shape) {
  std::string folder = fs::temp_directory_path() / "dpuforge-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    throw Error("cannot make the folder '{}'; set TMPDIR", folder);
  folder_ = folder;
  try {
    Export(path, input_shape);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
    throw;
  }
}

ExportedCheckpoint::~ExportedCheckpoint() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void ExportedCheckpoint::Export(const std::string& path, const xir::Shape& input_shape) {
  std::vector<std::string> words = {Python(), "-m", "dpuforge._ultralytics.export", path, folder_};
  for (size_t axis = 2; axis < input_shape.size(); ++axis)
    words.push_back(std::to_string(input_shape[axis]));
  RunToEnd(words);
  if (std::error_code ignored; !fs::exists(folder_ / "result.json", ignored)) {
    throw Error(
        "'{}' needs Python with `pip install 'dpuforge[ultralytics]'`, and '{}' could not export "
        "it",
        path, words[0]);
  }
  const auto result = nlohmann::json::parse(ReadFile(folder_ / "result.json"));
  if (result.contains("error")) throw Error("{}", result["error"].get<std::string>());
  onnx_path_ = result.at("onnx");
  data_ = result.at("data");
}

}  // namespace dpuforge::cli
