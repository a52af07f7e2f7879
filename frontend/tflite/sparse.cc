#include "frontend/tflite/sparse.h"

#include "op_registry/numeric/strides.h"

namespace dpuforge::frontend::tflite {
namespace {

constexpr int64_t kMaxZerosPerValue = 1000;

[[noreturn]] void ThrowDamaged() { throw Error("the lists of its sparse values are damaged"); }

std::vector<int> ReadIndices(File& file, schema::Indices kind, const void* table) {
  const auto read = [&]<class Table>(const Table* list) {
    const auto values = file.Read(list->values());
    return std::vector<int>(values.begin(), values.end());
  };
  if (table == nullptr) ThrowDamaged();
  if (kind == schema::Indices::Int32s) return read(static_cast<const schema::Int32s*>(table));
  if (kind == schema::Indices::Uint16s) return read(static_cast<const schema::Uint16s*>(table));
  if (kind == schema::Indices::Uint8s) return read(static_cast<const schema::Uint8s*>(table));
  ThrowDamaged();
}

// The levels choose among the blocks along each axis, and then among the elements of a block.
struct Axes {
  Axes(File& file, const schema::Sparsity& sparsity, const xir::Shape& shape)
      : order(file.Read(sparsity.order())), extents(shape), steps(DenseStrides(shape)) {
    const std::vector<int> blocked = file.Read(sparsity.blocked_axes());
    if (blocked.size() > shape.size() || CountOf(sparsity.levels()) != std::ssize(order))
      ThrowDamaged();
    CheckOrder(order, static_cast<int>(shape.size() + blocked.size()));
    for (const int axis : blocked) {
      const int level = InverseOrder(order)[extents.size()];
      const int size = sparsity.levels()->Get(level)->size();
      if (axis < 0 || axis >= std::ssize(shape) || size < 1 || extents[axis] % size != 0)
        ThrowDamaged();
      extents[axis] /= size;
      extents.push_back(size);
      steps.push_back(std::exchange(steps[axis], steps[axis] * size));
    }
  }

  xir::Ints order;
  xir::Shape extents;
  Strides steps;
};

}  // namespace

std::string Densified(File& file, const schema::Sparsity& sparsity, const xir::Shape& shape,
                      std::string_view values, int element_bytes) {
  const int64_t count = xir::ElementCount(shape);
  if (count / kMaxZerosPerValue > std::ssize(values))
    throw Error("it lists less than a byte for {} values, which is the limit", kMaxZerosPerValue);
  const Axes axes(file, sparsity, shape);
  std::vector<int64_t> places = {0};
  for (flatbuffers::uoffset_t i = 0; const int axis : axes.order) {
    const schema::SparseLevel& level = *sparsity.levels()->Get(i++);
    std::vector<int64_t> inner;
    const auto add = [&](int64_t place, int index) {
      if (index < 0 || index >= axes.extents[axis] || std::ssize(inner) >= count) ThrowDamaged();
      inner.push_back(place + index * axes.steps[axis]);
    };
    if (level.is_listed() == 0) {
      for (const int64_t place : places) {
        for (int index = 0; index < axes.extents[axis]; ++index) add(place, index);
      }
    } else {
      const std::vector<int> starts = ReadIndices(file, level.segments_type(), level.segments());
      const std::vector<int> indices = ReadIndices(file, level.indices_type(), level.indices());
      for (size_t parent = 0; parent < places.size(); ++parent) {
        for (int k = starts.at(parent); k < starts.at(parent + 1); ++k)
          add(places[parent], indices.at(k));
      }
    }
    places = std::move(inner);
  }
  if (places.size() * element_bytes > values.size()) ThrowDamaged();
  std::string dense(count * element_bytes, '\0');
  for (size_t i = 0; i < places.size(); ++i)
    values.copy(&dense[places[i] * element_bytes], element_bytes, i * element_bytes);
  return dense;
}

}  // namespace dpuforge::frontend::tflite
