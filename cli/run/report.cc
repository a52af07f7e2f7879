#include "cli/run/report.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "vision/description.h"

DEFINE_string(
    output_dir, "",
    "Write each output there, as <output name>.npy, with the samples along the first axis.");
DEFINE_string(dump_dir, "",
              "Write the int8 tensors that enter and leave the DPU subgraphs there, likewise.");
DEFINE_string(draw, "", "Write the pictures and videos there, with the results drawn in.");

namespace dpuforge::cli {
namespace {

constexpr const char* kJsonStart = "{\n  \"samples\": [";

std::string Text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string RangesOf(const Json& outputs) {
  std::string text;
  for (const Json& output : outputs) {
    text += fmt::format("  {} {}", Printable(output["name"].get<std::string>()),
                        ListText(output["shape"].get<xir::Shape>()));
    if (output.contains("min"))
      text += fmt::format(": from {:g} to {:g}", output["min"].get<double>(),
                          output["max"].get<double>());
    text += "\n";
  }
  return text;
}

// As rows of the axes after the last counted one.
Array AsRows(Array output, const Port& port) {
  const auto last =
      output.shape.begin() +
      std::clamp<int>(port.counted_axes.back(), 0, static_cast<int>(output.shape.size()) - 1);
  *last = static_cast<int>(xir::ElementCount({output.shape.begin(), last + 1}));
  output.shape.erase(output.shape.begin(), last);
  return output;
}

InputFiles FilesOf(std::span<const std::string> inputs, const Feed& feed) {
  std::vector<std::string> paths = feed.files();
  paths.insert(paths.end(), inputs.begin(), inputs.end());
  return InputFiles(paths);
}

}  // namespace

Report::Report(const Session& session, std::span<const std::string> inputs, const Feed& feed)
    : session_(session), stream_(feed.is_stream()), inputs_(FilesOf(inputs, feed)) {
  if (!FLAGS_draw.empty()) drawings_.emplace(FLAGS_draw, inputs, inputs_);
}

// A name comes from the model, so it must not choose the folder.
data::NpyWriter& Report::Writer(size_t slot, const char* flag, const std::string& name) {
  if (slot < writers_.size()) return writers_[slot];
  const std::string folder = gflags::GetCommandLineFlagInfoOrDie(flag).current_value;
  std::string stem = name.substr(0, 200);
  std::ranges::replace_if(
      stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  const auto path = [&] { return (std::filesystem::path(folder) / (stem + ".npy")).string(); };
  while (std::ranges::count(writers_, path(), &data::NpyWriter::path) > 0) stem += '_';
  inputs_.RequireOther(path(), flag);
  return writers_.emplace_back(path());
}

void Report::WriteTensors(const Outcome& outcome) {
  size_t slot = 0;
  for (size_t i = 0; !FLAGS_output_dir.empty() && i < outcome.outputs.size(); ++i) {
    const Port& port = session_.signature().outputs[i];
    const Array& output = outcome.outputs[i];
    data::NpyWriter& writer = Writer(slot++, "output_dir", port.name);
    port.counted_axes.empty() ? writer.Append(output) : writer.AppendRows(AsRows(output, port));
    if (port.counted_axes.empty()) continue;
    Array shape({1, static_cast<int>(output.shape.size())}, xir::kInt32);
    std::ranges::copy(output.shape, shape.values<int32_t>().begin());
    Writer(slot++, "output_dir", port.name + ".shapes").Append(shape);
  }
  for (const auto& [name, array] : outcome.tensors) Writer(slot++, "dump_dir", name).Append(array);
}

void Report::Print(const Outcome& outcome) const {
  Json sample = {{"input", outcome.origin.name}};
  if (outcome.origin.frame) sample["frame"] = *outcome.origin.frame;
  if (stream_) sample["dropped"] = outcome.origin.dropped;
  sample.update(outcome.failure.empty() ? outcome.description : Json{{"error", outcome.failure}});
  if (FLAGS_json && stream_) {
    fmt::print("{}\n", Text(sample));
  } else if (FLAGS_json) {
    fmt::print("{}\n    {}", done_ == 0 ? kJsonStart : ",", Text(sample));
  } else {
    if (done_ == 0) PrintBackend(session_);
    fmt::print("{}\n{}", Printable(outcome.origin.name),
               session_.head() != nullptr ? vision::ToText(sample) : RangesOf(sample["outputs"]));
  }
  if (std::fflush(stdout) != 0)
    throw Error("cannot write to standard output: the disk is full, or its reader has gone");
}

void Report::Add(const Outcome& outcome) {
  if (outcome.device_failed) {  // What a faulty DPU gave before is in doubt too.
    for (data::NpyWriter& writer : writers_) writer.Discard();
    throw Error("{}", outcome.failure);
  }
  dropped_ = std::max(dropped_, outcome.origin.dropped);
  if (!outcome.failure.empty()) {
    fmt::print(stderr, "error: {}\n", Printable(outcome.failure));
    ++failures_;
    if (!stream_) failed_.push_back({{"input", outcome.origin.name}, {"error", outcome.failure}});
    if (stream_ && FLAGS_json) Print(outcome);
    return;
  }
  WriteTensors(outcome);
  if (drawings_ && outcome.drawing) drawings_->Add(outcome.origin, *outcome.drawing);
  Print(outcome);
  ++done_;
}

void Report::CloseJson(Json rest) const {
  if (!failed_.empty()) rest["failed"] = failed_;
  fmt::print("{}],{}\n", done_ == 0 ? kJsonStart : "\n  ", Text(rest, 2).substr(1));
}

void Report::BreakOff(const std::string& cause) {
  if (drawings_) drawings_->Finish(false);
  Json rest = DescribeBackend(session_);
  rest["error"] = cause;
  if (FLAGS_json && !stream_ && done_ > 0 && std::ferror(stdout) == 0) CloseJson(rest);
}

void Report::Finish(const std::optional<std::string>& trace) {
  std::vector<std::string> files = drawings_ ? drawings_->Finish(true) : std::vector<std::string>();
  for (data::NpyWriter& writer : writers_) {
    writer.Finish();
    files.push_back(writer.path());
  }
  if (trace) files.push_back(*trace);
  if (FLAGS_json && !stream_) {
    Json rest = DescribeBackend(session_);
    if (!files.empty()) rest["files"] = files;
    CloseJson(rest);
  } else {
    std::FILE* to = FLAGS_json ? stderr : stdout;
    if (stream_) fmt::print(to, "Ran {} frames, and dropped {}\n", done_, dropped_);
    if (const size_t count = drawings_ ? drawings_->pictures() : 0; count > 0)
      fmt::print(to, "Drew {} picture{} in {}\n", count, count == 1 ? "" : "s",
                 Printable(FLAGS_draw));
    for (const std::string& file : files) fmt::print(to, "Wrote {}\n", Printable(file));
  }
  if (failures_ == 0) return;
  throw Error("{} of {} samples failed{}", failures_, failures_ + done_,
              done_ > 0 ? "; the results hold only the others, in their order" : "");
}

}  // namespace dpuforge::cli
