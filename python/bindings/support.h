// What the files of the module share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/typing.h>

#include <string>

namespace dpuforge::python {

using AttrDict = nanobind::typed<nanobind::dict, nanobind::str, nanobind::any>;

template <class Body>
auto WithoutGil(const Body& body) {
  const nanobind::gil_scoped_release unlocked;
  return body();
}

// Paths arrive as bytes, as the file system has them.
inline std::string Path(const nanobind::bytes& path) { return {path.c_str(), path.size()}; }

void BindCustomOps(nanobind::module_& module);
void BindData(nanobind::module_& module);
void BindInspector(nanobind::module_& module);
void BindNodes(nanobind::module_& module);
void BindQuantizer(nanobind::module_& module);
void BindSession(nanobind::module_& module);
void BindSteps(nanobind::module_& module);
void BindVision(nanobind::module_& module);
void BindXir(nanobind::module_& module);

}  // namespace dpuforge::python
