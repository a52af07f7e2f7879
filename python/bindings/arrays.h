// NumPy arrays in and out.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "op_registry/numeric/array.h"

namespace dpuforge::python {

using InputArray = nanobind::ndarray<nanobind::ro, nanobind::c_contig, nanobind::device::cpu>;
using OutputArray = nanobind::ndarray<nanobind::numpy>;

[[nodiscard]] ArrayView ViewOf(const InputArray& array);
[[nodiscard]] std::vector<ArrayView> ViewsOf(const std::vector<InputArray>& arrays);

// The result owns the data.
[[nodiscard]] OutputArray ToNumpy(Array array);
[[nodiscard]] std::vector<OutputArray> ToNumpy(std::vector<Array> arrays);

}  // namespace dpuforge::python
