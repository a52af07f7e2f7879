// Draws the graph with Graphviz.
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "inspector/views.h"

namespace dpuforge::inspector {
namespace {

constexpr size_t kMaxLineBytes = 60;
// Of all edges together, in layers. `dot` takes minutes over a careful layout of DenseNet's.
constexpr int64_t kMaxLengthForCare = 2000;

// One line of a label. `dot` gives a meaning to backslashes and to HTML's entities.
std::string Line(std::string_view text) {
  size_t kept = text.size() > kMaxLineBytes ? text.size() - kMaxLineBytes : 0;
  while (kept < text.size() && (text[kept] & 0xC0) == 0x80) ++kept;
  std::string line = kept > 0 ? "..." : "";
  for (const char c : Printable(ValidUtf8(text.substr(kept)))) {
    if (c == '"' || c == '\\') line += '\\';
    line += c == '&' ? std::string_view("&amp;") : std::string_view(&c, 1);
  }
  return line + "\\n";
}

std::string Node(const Inspection& inspection, size_t index) {
  const InspectedLayer& layer = inspection.layers[index];
  std::string label = Line(layer.name) + Line(layer.type + " " + ListText(layer.shape));
  if (layer.usage.cycles > 0)
    label += Line(fmt::format("{:.3f} ms", inspection.Milliseconds(layer.usage.cycles)));
  if (layer.device == "CPU" && !layer.source.empty()) label += Line(layer.source);
  const char* colour = layer.device == "DPU"   ? "#bcd7f5"
                       : layer.device == "CPU" ? "#fbd0a5"
                                               : "#e6e8eb";
  return fmt::format("  n{} [label=\"{}\" fillcolor=\"{}\"]\n", index, label, colour);
}

int64_t EdgeLength(const Inspection& inspection) {
  int64_t length = 0;
  for (int index = 0; index < std::ssize(inspection.layers); ++index) {
    for (const int input : inspection.layers[index].inputs) length += index - input;
  }
  return length;
}

std::string ToDot(const Inspection& inspection) {
  std::string title = Line(inspection.model);
  if (!inspection.target.empty()) title += Line(inspection.target);
  if (!inspection.subgraphs.empty()) title += Line("DPU in blue, CPU in orange");
  std::string text = fmt::format(
      "digraph model {{\n  graph [label=\"{}\" labelloc=t fontname=Helvetica ranksep=0.25{}]\n"
      "  node [shape=box style=\"filled,rounded\" penwidth=0 fontname=Helvetica fontsize=10]\n"
      "  edge [color=\"#59636e\" arrowsize=0.6]\n",
      title, EdgeLength(inspection) > kMaxLengthForCare ? " nslimit=1 mclimit=0.1" : "");
  for (size_t index = 0; index < inspection.layers.size(); ++index) {
    text += Node(inspection, index);
    for (const int input : inspection.layers[index].inputs)
      text += fmt::format("  n{} -> n{}\n", input, index);
  }
  return text + "}\n";
}

[[noreturn]] void ThrowSystemError(int number) {
  throw Error(
      "cannot run Graphviz's `dot`: {}; install Graphviz, as with `apt install graphviz`. The HTML "
      "report does not need it",
      std::generic_category().message(number));
}

// Unlike a pipe, it is never full.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content = "")
      : descriptor_(memfd_create("dot", MFD_CLOEXEC)) {
    if (descriptor_ < 0 ||
        pwrite(descriptor_, content.data(), content.size(), 0) != std::ssize(content))
      ThrowSystemError(errno);
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] std::string Read() const {
    std::string content(lseek(descriptor_, 0, SEEK_END), '\0');
    if (pread(descriptor_, content.data(), content.size(), 0) != std::ssize(content))
      ThrowSystemError(errno);
    return content;
  }

 private:
  int descriptor_;
};

std::string RunDot(const std::string& source, const std::string& format) {
  const MemoryFile input(source);
  const MemoryFile output;
  const MemoryFile messages;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, messages.descriptor(), STDERR_FILENO);
  std::string program = "dot";
  std::string flag = "-T" + format;
  const std::array<char*, 3> arguments = {program.data(), flag.data(), nullptr};
  pid_t child = 0;
  const int failure =
      posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) ThrowSystemError(failure);
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) ThrowSystemError(errno);
  }
  if (status != 0)
    throw Error("Graphviz's `dot` failed: {}; the HTML report does not need it",
                Printable(Trim(messages.Read())));
  return output.Read();
}

}  // namespace

std::string PictureFormat(const std::string& path) {
  const std::string extension = Extension(path);
  if (extension != ".png" && extension != ".svg" && extension != ".gv")
    throw UsageError("the name of a picture must end in .png, .svg or .gv, unlike '{}'", path);
  return extension.substr(1);
}

std::string ToPicture(const Inspection& inspection, const std::string& format) {
  return format == "gv" ? ToDot(inspection) : RunDot(ToDot(inspection), format);
}

}  // namespace dpuforge::inspector
