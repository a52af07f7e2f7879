#include "runtime/device/fingerprint.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/text.h"

namespace dpuforge::runtime {
namespace {

constexpr uint64_t kOptionalFeatures = 0x70000000;  // The two leaky ReLUs, and argmax.
constexpr uint64_t kNamedFields = kOptionalFeatures | 0x07000F0F;

bool Runs(uint64_t model, uint64_t core) { return (model | (core & kOptionalFeatures)) == core; }

std::vector<std::string> Differences(const dpu::Target& model, const dpu::Target& core) {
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

CoreMask CoresFor(const dpu::Target& wanted, const DeviceInfo& device,
                  const std::string& model_path) {
  CoreMask cores = 0;
  for (size_t i = 0; i < std::min<size_t>(device.cores.size(), kMaxCores); ++i) {
    if (Runs(wanted.fingerprint, device.cores[i].fingerprint)) cores |= CoreMask{1} << i;
  }
  if (cores != 0) return cores;
  const CoreInfo& first = device.cores[0];
  const dpu::Target present =
      WithContext("cannot use " + first.name + "; load another design",
                  [&] { return dpu::DecodeFingerprint(first.fingerprint); });
  const std::string output =
      std::filesystem::path(model_path).replace_extension().string() + "_board.xmodel";
  throw Error(
      "it is compiled for the fingerprint {:#018x}, but the DPU has {:#018x}. They differ in {}. "
      "Compile it for this DPU:\n  dpuforge compile {} --target={:#018x} --output={}",
      wanted.fingerprint, present.fingerprint, Join(Differences(wanted, present), ", "),
      ShellWord(model_path), present.fingerprint, ShellWord(output));
}

}  // namespace dpuforge::runtime
