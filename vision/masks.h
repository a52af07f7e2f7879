// Masks of objects, and maps of classes, in the picture's own pixels.
#pragma once

#include <dpuforge/prediction.h>

#include <span>

#include "op_registry/effort.h"
#include "op_registry/numeric/array.h"
#include "vision/placement.h"

namespace dpuforge::vision {

// The pixels within `box` at which the weighted sum of the prototypes, [1, count, height, width],
// is above 0.
[[nodiscard]] Mask InstanceMask(const Array& prototypes, std::span<const float> weights,
                                const std::array<float, 4>& box, const Placement& placement);

// A map is of scores for each class, of one score that is above 0 for class 1, or of class numbers.
// The last gives 0. Throws Error for any other tensor.
[[nodiscard]] int ClassesInMap(const xir::Shape& shape, xir::DataType type, bool planar);
[[nodiscard]] std::vector<int16_t> ClassMap(const Array& map, bool planar,
                                            const Placement& placement);

// Of one `InstanceMask` whose box covers a tenth of the picture, and of `ClassMap`.
[[nodiscard]] Work MaskWork(const xir::Shape& prototypes, const Placement& placement);
[[nodiscard]] Work ClassMapWork(const xir::Shape& shape, xir::DataType type, bool planar,
                                const Placement& placement);

// COCO's form of a mask: the lengths of its runs of 0 and of 1 in turn, column by column.
[[nodiscard]] std::vector<int64_t> RunsOf(const Mask& mask, int width, int height);
// Throws Error unless the runs fill the picture.
[[nodiscard]] Mask FromRuns(std::span<const int64_t> runs, int width, int height);

// The union of polygons, each a list of x and y, with the pixels that COCO gives it.
[[nodiscard]] Mask FromPolygons(const std::vector<std::vector<double>>& polygons, int width,
                                int height);

}  // namespace dpuforge::vision
