#include <cmath>

#include "frontend/algebra/boxes.h"
#include "frontend/aten/rules.h"
#include "op_registry/numeric/boxes.h"

namespace dpuforge::frontend::aten {

std::vector<Rule> DetectionRules() {
  return {{"torchvision::nms dpuforge::nms", [](const Node& n) {
             return KeptBoxes(n.self(), n.Tensor("scores"),
                              {Scalar(n.builder(), AsThreshold(n.Real("iou_threshold"))),
                               Scalar(n.builder(), NAN), n.OptionalTensor("groups")});
           }}};
}

}  // namespace dpuforge::frontend::aten
