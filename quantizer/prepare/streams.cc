#include "quantizer/prepare/streams.h"

#include <algorithm>
#include <vector>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/numeric/norms.h"
#include "op_registry/window.h"

namespace dpuforge::quantizer {
namespace {

constexpr std::string_view kCutAttr = "changes_gains";

bool IsNormalized(const xir::Op& op) {
  return std::ranges::any_of(op.users(), [](const xir::Op* user) {
    return IsScaledNorm(*user) || (user->type() == "reshape" && IsNormalized(*user));
  });
}

}  // namespace

xir::Op* RunningSumOf(const xir::Op& sum) {
  if (sum.type() != "add") return nullptr;
  for (xir::Op* operand : sum.inputs()) {
    const xir::Op& source = BeforeReshape(*operand);
    if (source.type() == "add" && operand->shape() == sum.shape() &&
        source.shape().back() == sum.shape().back() && IsNormalized(source))
      return operand;
  }
  return nullptr;
}

void CutStreams(xir::Graph& graph, const StreamCuts& cuts) {
  for (const std::string& name : cuts) {
    xir::Op* sum = graph.Find(name);
    xir::Op* stream = sum != nullptr ? RunningSumOf(*sum) : nullptr;
    if (stream == nullptr)
      throw Error("the gains cannot change at the sum '{}'; run calib mode again", name);
    const int channels = stream->shape().back();
    const auto pixels = static_cast<int>(stream->output().elements() / channels);
    xir::Attrs attrs = Window().ToAttrs();
    attrs.Set(kCutAttr, true);
    Builder builder(graph, *sum);
    xir::Op& cut = builder.Add(
        "depthwise-conv2d",
        {stream->rank() == 4 ? stream : &builder.Reshape(*stream, {1, 1, pixels, channels}),
         &builder.Floats({1, 1, 1, channels}, std::vector<float>(channels, 1))},
        attrs);
    NameOp(graph, cut, name + "_gains");
    xir::Graph::ReplaceInput(*sum, *stream, builder.Reshape(cut, stream->shape()));
  }
}

bool IsCut(const xir::Op& op) { return op.attrs().Has(kCutAttr); }

}  // namespace dpuforge::quantizer
