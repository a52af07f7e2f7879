// Predictions: making, describing and drawing them.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "base/file.h"
#include "base/text.h"
#include "data/class_names.h"
#include "data/decode.h"
#include "data/encode.h"
#include "op_registry/numeric/boxes.h"
#include "python/bindings/arrays.h"
#include "python/bindings/support.h"
#include "runtime/session.h"
#include "vision/description.h"
#include "vision/drawing.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;

// A prediction with what describing it needs.
struct Answer {
  Prediction prediction;
  std::shared_ptr<const vision::Task> task;
};

// The array is [height, width, channels] of uint8, uint16 or float32.
vision::Pixels PixelsOf(const InputArray& array) {
  if (array.ndim() != 3 || std::max(array.shape(0), array.shape(1)) > INT32_MAX ||
      array.shape(2) > 3)
    throw Error("a picture is an array of height, width and colours");
  const auto bytes = static_cast<int>(array.itemsize());
  const auto size = [&](size_t axis) { return static_cast<int>(array.shape(axis)); };
  return {static_cast<const uint8_t*>(array.data()), size(1),  size(0), size(2),
          int64_t{size(1)} * size(2) * bytes,        8 * bytes};
}

// 16 bits come out as int16, for the caller to view as unsigned.
OutputArray ToArray(const vision::Image& image) {
  Array array({image.height, image.width, image.channels},
              image.bits == 8 ? xir::kUint8 : (image.bits == 16 ? xir::kInt16 : xir::kFloat32));
  std::ranges::copy(image.bytes, array.values<uint8_t>().begin());
  return ToNumpy(std::move(array));
}

using MaskWindow = std::tuple<int, int, OutputArray>;

std::optional<MaskWindow> WindowOf(const Detection& detection) {
  if (!detection.mask) return std::nullopt;
  Array array({detection.mask->height, detection.mask->width}, xir::kBool);
  std::ranges::copy(detection.mask->pixels, array.values<uint8_t>().begin());
  return MaskWindow(detection.mask->x, detection.mask->y, ToNumpy(std::move(array)));
}

void BindAnswers(nb::module_& module) {
  nb::class_<Detection>(module, "Detection")
      .def_ro("box", &Detection::box)
      .def_ro("score", &Detection::score)
      .def_ro("class_id", &Detection::class_id)
      .def_ro("name", &Detection::name)
      .def_ro("rotated", &Detection::rotated)
      .def("mask", WindowOf)
      .def_prop_ro("keypoints", [](const Detection& detection) {
        std::vector<std::tuple<float, float, float>> points;
        points.reserve(detection.keypoints.size());
        for (const auto& [x, y, score] : detection.keypoints) points.emplace_back(x, y, score);
        return points;
      });
  nb::class_<ClassScore>(module, "ClassScore")
      .def_ro("class_id", &ClassScore::class_id)
      .def_ro("score", &ClassScore::score)
      .def_ro("name", &ClassScore::name);
  nb::class_<Answer>(module, "Answer")
      .def_prop_ro(
          "size",
          [](const Answer& a) { return std::tuple(a.prediction.width, a.prediction.height); })
      .def_prop_ro("detections", [](const Answer& a) { return a.prediction.detections; })
      .def_prop_ro("milliseconds",
                   [](const Answer& a) {
                     return std::tuple(a.prediction.prepare_ms, a.prediction.network_ms,
                                       a.prediction.decode_ms);
                   })
      .def_prop_ro("top", [](const Answer& a) { return a.prediction.top; })
      .def("class_map",
           [](const Answer& a) -> std::optional<OutputArray> {
             if (a.prediction.class_map.empty()) return std::nullopt;
             Array array({a.prediction.height, a.prediction.width}, xir::kInt16);
             std::ranges::copy(a.prediction.class_map, array.values<int16_t>().begin());
             return ToNumpy(std::move(array));
           })
      .def("json", [](const Answer& a) { return vision::ToJson(a.prediction, *a.task).dump(); })
      .def("text",
           [](const Answer& a) { return vision::ToText(vision::ToJson(a.prediction, *a.task)); })
      .def("draw", [](const Answer& a, const InputArray& picture) {
        return ToArray(vision::Draw(PixelsOf(picture), a.prediction));
      });
}

std::vector<int> Nms(const InputArray& boxes, const InputArray& scores, double iou,
                     const std::optional<InputArray>& groups) {
  const bool fits = boxes.ndim() == 2 && (boxes.shape(1) == 4 || boxes.shape(1) == 5) &&
                    boxes.shape(0) == scores.size() && (!groups || groups->size() == scores.size());
  if (!fits || boxes.itemsize() != 4 || scores.itemsize() != 4 ||
      (groups && groups->itemsize() != 8))
    throw Error("nms takes boxes [N, 4] or [N, 5], with a score and perhaps a group for each");
  const Candidates all = {{static_cast<const float*>(scores.data()), scores.size()},
                          static_cast<const float*>(boxes.data()),
                          boxes.shape(1) == 5,
                          groups ? static_cast<const int64_t*>(groups->data()) : nullptr};
  return Suppress(all, RankScores(all.scores, NAN), AsThreshold(iou), SIZE_MAX);
}

}  // namespace

void BindVision(nb::module_& module) {
  BindAnswers(module);
  nb::class_<PredictOptions>(module, "PredictOptions")
      .def(nb::init<float, std::optional<float>, size_t, size_t>(), nb::arg("confidence"),
           nb::arg("iou").none(), nb::arg("max_detections"), nb::arg("top"));
  module.def("predict", [](Session& session, const InputArray& picture,
                           const PredictOptions& options) {
    Prediction prediction = WithoutGil([&] { return session.Predict(PixelsOf(picture), options); });
    return Answer{std::move(prediction),
                  std::make_shared<const vision::Task>(session.head()->task())};
  });
  module.def("decodes_cells", &Session::decodes_cells);
  module.def("task_of",
             [](const Session& session) { return vision::TaskOf(session.graph()).ToJson(); });
  module.def("record_task", [](xir::Graph& graph, const std::string& kind, const std::string& head,
                               const xir::Strings& names, const xir::Ints& keypoints,
                               const nb::bytes& names_path) {
    data::RecordTask(graph, {kind, head, names, keypoints}, Path(names_path));
  });
  module.def("record_preprocessing", [](xir::Graph& graph, const std::string& settings) {
    const auto usual = vision::Preprocessing::BaseFor(graph, settings);
    graph.attrs.Set(kPreprocessingAttr, usual.With(settings).ToJson());
  });
  module.def("preprocessing_of", [](const xir::Graph& graph) {
    return graph.attrs.Get<std::string>(kPreprocessingAttr, "");
  });
  module.def("read_picture", [](const nb::bytes& path) {
    return ToArray(WithoutGil([file = Path(path)] { return data::DecodePicture(file); }));
  });
  module.def("write_picture", [](const nb::bytes& path, const InputArray& picture) {
    const std::string file = Path(path);
    if (!data::IsJpegName(file) && Extension(file) != ".png")
      throw Error("'{}' must end in .jpg or .png", file);
    WriteFileAtomically(file, data::EncodePicture(vision::Image(PixelsOf(picture)), file));
  });
  module.def("nms", Nms, nb::arg("boxes"), nb::arg("scores"), nb::arg("iou"),
             nb::arg("groups").none());
}

}  // namespace dpuforge::python
