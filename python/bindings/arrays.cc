#include "python/bindings/arrays.h"

namespace dpuforge::python {

namespace nb = nanobind;

ArrayView ViewOf(const InputArray& array) {
  using Code = nb::dlpack::dtype_code;
  using Kind = xir::DataType::Kind;
  xir::DataType type = {Kind::kFloat, array.dtype().bits};
  const auto code = static_cast<Code>(array.dtype().code);
  if (code == Code::Bool) {
    type = xir::kBool;
  } else if (code == Code::Int || code == Code::UInt) {
    type.kind = code == Code::Int ? Kind::kInt : Kind::kUnsigned;
  } else if (code != Code::Float) {
    throw Error("an array must hold real numbers, integers or booleans");
  }
  xir::Shape shape;
  for (size_t axis = 0; axis < array.ndim(); ++axis)
    shape.push_back(static_cast<int>(std::min<size_t>(array.shape(axis), INT32_MAX)));
  return {shape, type, array.data()};
}

std::vector<ArrayView> ViewsOf(const std::vector<InputArray>& arrays) {
  std::vector<ArrayView> views;
  views.reserve(arrays.size());
  for (const InputArray& array : arrays) views.push_back(ViewOf(array));
  return views;
}

OutputArray ToNumpy(Array array) {
  const nb::dlpack::dtype dtype =
      array.type == xir::kBool
          ? nb::dtype<bool>()
          : DispatchType(array.type, []<class T>(T) { return nb::dtype<T>(); });
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  auto* owned = new Array(std::move(array));
  const nb::capsule owner(owned,
                          [](void* pointer) noexcept { delete static_cast<Array*>(pointer); });
  return {owned->data.data(), shape.size(), shape.data(), owner, nullptr, dtype};
}

std::vector<OutputArray> ToNumpy(std::vector<Array> arrays) {
  std::vector<OutputArray> results;
  results.reserve(arrays.size());
  for (Array& array : arrays) results.push_back(ToNumpy(std::move(array)));
  return results;
}

}  // namespace dpuforge::python
