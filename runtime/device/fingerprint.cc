#include "runtime/device/fingerprint.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <optional>

#include "base/text.h"
#include "dpu/operation.h"
#include "dpu/unseen.h"

namespace dpuforge::runtime {
namespace {

// The two leaky ReLUs, argmax, channel augmentation and the ALU's parallelism.
constexpr uint64_t kFeatures = 0x74000F00;
constexpr uint64_t kNamedFields = kFeatures | 0x0300000F;

// Pixels that overlap in DDR, as channel augmentation reads them.
bool Augments(const dpu::Operation& operation) {
  const auto* load = std::get_if<dpu::Load>(&operation);
  return load != nullptr && load->length > 1 && load->ddr_step < load->channels;
}

// Why a core cannot run the code, if it cannot.
std::optional<std::string> Obstacle(const dpu::Program& program, const dpu::Target& wanted,
                                    uint64_t fingerprint) {
  if (wanted.is_isa0() || ((fingerprint ^ wanted.fingerprint) & ~kFeatures) != 0)
    return "all its code depends on that";
  if (fingerprint == wanted.fingerprint) return std::nullopt;
  try {
    const dpu::Target core = dpu::DecodeFingerprint(fingerprint);
    const std::vector<dpu::Operation> operations = dpu::Resolve(program, core);
    if (wanted.channel_augmentation && !core.channel_augmentation &&
        std::ranges::any_of(operations, Augments))
      return "its code uses channel augmentation";
    if (core.alu_rows != wanted.alu_rows &&
        dpu::FindUnseen(program, core).addressing != dpu::FindUnseen(program, wanted).addressing)
      return "its ALU would write to banks where this DPU's is not known to";
  } catch (const Error& error) {
    return fmt::format("its code uses that: {}", error.what());
  }
  return std::nullopt;
}

std::vector<std::string> Differences(const dpu::Target& model, const dpu::Target& core) {
  if (model.is_isa0()) return {"the instruction set (model ISA0, DPU ISA1)"};
  std::vector<std::string> fields;
  const auto compare = [&](std::string_view name, const auto& text) {
    if (text(model) != text(core))
      fields.push_back(fmt::format("{} (model {}, DPU {})", name, text(model), text(core)));
  };
  using Target = dpu::Target;
  const auto has = [](bool Target::* feature) {
    return [feature](const Target& t) { return std::string_view(t.*feature ? "yes" : "no"); };
  };
  compare("size", [](const Target& t) {
    return fmt::format("B{}", 2 * t.group_banks * t.lanes * t.lanes);
  });
  compare("ALU parallelism", [](const Target& t) { return t.alu_rows; });
  compare("feature bank groups", [](const Target& t) { return t.feature_groups; });
  compare("channel augmentation", has(&Target::channel_augmentation));
  compare("leaky ReLU in CONV", has(&Target::conv_leaky_relu));
  compare("leaky ReLU in ALU", has(&Target::alu_leaky_relu));
  compare("argmax", has(&Target::save_argmax));
  compare("other bits",
          [](const Target& t) { return fmt::format("{:#018x}", t.fingerprint & ~kNamedFields); });
  return fields;
}

std::string ShellWord(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-+").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

}  // namespace

CoreMask CoresFor(const dpu::Program& program, const dpu::Target& wanted, const DeviceInfo& device,
                  const std::string& model_path) {
  CoreMask cores = 0;
  for (size_t i = 0; i < std::min<size_t>(device.cores.size(), kMaxCores); ++i) {
    if (!Obstacle(program, wanted, device.cores[i].fingerprint)) cores |= CoreMask{1} << i;
  }
  if (cores != 0) return cores;
  const CoreInfo& first = device.cores[0];
  const dpu::Target present =
      WithContext("cannot use " + first.name + "; load another design",
                  [&] { return dpu::DecodeFingerprint(first.fingerprint); });
  const std::string output =
      std::filesystem::path(model_path).replace_extension().string() + "_board.xmodel";
  throw Error(
      "it is compiled for the fingerprint {:#018x}, but the DPU has {:#018x}. They differ in {}, "
      "and {}. Compile it for this DPU:\n  dpuforge compile {} --target={:#018x} --output={}",
      wanted.fingerprint, present.fingerprint, Join(Differences(wanted, present), ", "),
      Obstacle(program, wanted, first.fingerprint).value_or(""), ShellWord(model_path),
      present.fingerprint, ShellWord(output));
}

}  // namespace dpuforge::runtime
