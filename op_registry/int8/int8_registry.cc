#include "op_registry/int8/int8_registry.h"

#include <cmath>

#include "op_registry/int8/families.h"
#include "op_registry/window.h"

namespace dpuforge {
namespace {

using dpu::Activation;

// What the definitions say of one type: a float one has forms, and an int8 one a definition.
struct Entry {
  const Int8Def* def;
  const Int8Form* form;
};

std::span<const Entry> EntriesOf(std::string_view type) {
  static const auto entries = [] {
    xir::Map<std::vector<Entry>> all;
    for (const Int8Def& def : AllInt8Defs()) {
      all[def.op.type].push_back({&def, nullptr});
      for (const Int8Form& form : def.forms) all[std::string(form.from)].push_back({&def, &form});
    }
    return all;
  }();
  const auto found = entries.find(type);
  return found != entries.end() ? found->second : std::span<const Entry>();
}

Entry EntryOf(const xir::Op& op) {
  const std::span<const Entry> entries = EntriesOf(op.type());
  if (entries.size() > 1) {
    for (const Entry& entry : entries) {
      if (!entry.form->why_float(op)) return entry;
    }
  }
  return entries.empty() ? Entry{} : entries[0];
}

const Int8Def* FindInt8Def(const xir::Op& op) {
  const std::span<const Entry> entries = EntriesOf(op.type());
  return entries.empty() || entries[0].form != nullptr ? nullptr : entries[0].def;
}

bool AppliesGain(const xir::Op& op, float gain) {
  if (op.type() != "mul" || op.input(1).type() != "const" || op.input(1).output().elements() != 1)
    return false;
  return std::abs(ConstantNumbers(op.input(1))[0] - gain) < 1e-6;
}

}  // namespace

void KeepFloat(xir::Op& op, const std::string& reason) {
  op.attrs().Set(kKeepFloatAttr, true);
  op.attrs().Set(kFloatReasonAttr, reason);
}

void CheckRules(const Int8Def& def) {
  const auto require = [&](bool present, std::string_view type, std::string_view rule) {
    if (!present) throw InternalError("{} lacks the rule '{}' for {}", def.op.type, rule, type);
  };
  require(def.op.infer != nullptr, def.op.type, "infer");
  require(def.why_not_on_dpu != nullptr, def.op.type, "why_not_on_dpu");
  for (const Int8Form& form : def.forms) {
    require(form.why_float != nullptr, form.from, "why_float");
    require(form.solve != nullptr, form.from, "solve");
    require(form.channels != nullptr || form.traits.weights, form.from, "channels");
    require(form.range != RangeRule::kMissing, form.from, "range");
    require(form.lower != nullptr || form.curve, form.from, "lower");
  }
}

std::span<const Int8Def> AllInt8Defs() {
  static const std::vector<Int8Def> defs = [] {
    std::vector<Int8Def> all;
    for (const auto family :
         {int8::Convolutions, int8::Pools, int8::Elementwise, int8::Composites, int8::Movement,
          int8::Resizes, int8::Products, int8::Normalizations}) {
      for (Int8Def& def : family()) {
        CheckRules(def);
        all.emplace_back(std::move(def)).op.fixed_point = true;
      }
    }
    return all;
  }();
  return defs;
}

bool HasIntegerForm(std::string_view type) {
  return !EntriesOf(type).empty() && EntriesOf(type)[0].form != nullptr;
}

const Int8Form* FindForm(const xir::Op& op) { return EntryOf(op).form; }

FormTraits FormTraitsOf(const xir::Op& op) {
  const Int8Form* form = FindForm(op);
  return form != nullptr ? form->traits : FormTraits();
}

const Curve* CurveOf(const xir::Op& op) {
  const Int8Form* form = FindForm(op);
  return form != nullptr && form->curve ? &*form->curve : nullptr;
}

Int8Traits Int8TraitsOf(const xir::Op& op) {
  const Int8Def* def = FindInt8Def(op);
  return def != nullptr ? def->traits : Int8Traits();
}

bool HasWeights(const xir::Op& op) { return FormTraitsOf(op).weights || IsConvolution(op); }

Reason WhyFloatOnly(const xir::Op& op) {
  const Int8Form* form = FindForm(op);
  if (form == nullptr) return "the DPU has no such operator";
  if (op.attrs().Has(kKeepFloatAttr))
    return op.attr<std::string>(kFloatReasonAttr, "it is kept in float on request");
  if (op.data_type() != xir::kFloat32) return "it works on integers, which must stay exact";
  return form->why_float(op);
}

Reason WhyNotOnDpu(const xir::Op& op, const dpu::Target& target) {
  const Int8Def* def = FindInt8Def(op);
  if (def == nullptr || op.data_type() != xir::kFixed8) {
    return WhyFloatOnly(op).value_or(
        op.attr<std::string>(kFloatReasonAttr, "the quantized model leaves it in float"));
  }
  if (op.output().bytes() > dpu::kMaxRegionBytes)
    return "its result is larger than a DPU memory region";
  return def->why_not_on_dpu(op, target);
}

const Int8Form& FusedLayer::form() const {
  if (const Int8Form* found = FindForm(*head)) return *found;
  throw InternalError("{} has no int8 form", Where(*head));
}

xir::Op* FusedLayer::Lower(std::vector<xir::Op*> operands, int position,
                           const Builder& builder) const {
  const auto lower = form().lower;
  Int8Rewrite rewrite = {
      builder, EntryOf(*head).def->op.type, *head, std::move(operands), activation, position};
  return lower(rewrite);
}

std::optional<Activation> AsActivation(const xir::Op& op) {
  if (op.type() == "relu") return Activation::kRelu;
  if (op.type() == "relu6") return Activation::kRelu6;
  if (op.type() == "leaky-relu" && LeakySlopeOf(op) == dpu::kLeakySlope)
    return Activation::kLeakyRelu;
  return std::nullopt;
}

FusedLayer FuseFrom(xir::Op& head, Fusing fusing) {
  const FusedLayer alone = {&head, &head};
  xir::Op* next = head.only_user();
  if (next == nullptr || next->attrs().Has(kKeepFloatAttr)) return alone;
  if (alone.form().gain != nullptr && AppliesGain(*next, alone.gain())) return {&head, next};
  const std::optional<Activation> activation = AsActivation(*next);
  if (!activation || std::ranges::count(alone.form().fuses, *activation) == 0) return alone;
  const bool not_everywhere =
      activation == Activation::kLeakyRelu && IsConvolution(head) && ReadConvShape(head).depthwise;
  return not_everywhere && fusing == Fusing::kOnEveryDpu ? alone
                                                         : FusedLayer{&head, next, *activation};
}

xir::Op& BeforeReshape(xir::Op& op) {
  xir::Op* source = &op;
  while (source->type() == "reshape") source = &source->input();
  return *source;
}

Slope RoundSlope(float slope) {
  constexpr int kFinest = 14;
  int shift = kFinest;
  while (shift > 0 && std::abs(std::ldexp(slope, shift)) > INT8_MAX) --shift;
  return {dpu::Quantize(slope, std::ldexp(1.0, shift)), shift};
}

}  // namespace dpuforge
