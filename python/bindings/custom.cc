// Custom operators: plugins, and Python functions in the place of C++ kernels.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <unordered_map>

#include "base/text.h"
#include "op_registry/custom/custom_ops.h"
#include "op_registry/registry.h"
#include "python/bindings/arrays.h"
#include "python/bindings/support.h"
#include "runtime/session.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;
using Described = std::vector<std::pair<xir::Shape, std::string>>;

// A Python function that any thread may hold, call and drop.
class Callback {
 public:
  explicit Callback(nb::object function)
      : function_(function.release().ptr(), [](PyObject* object) {
          if (!nb::is_alive()) return;
          const nb::gil_scoped_acquire locked;
          Py_DECREF(object);
        }) {}

  template <class Body>
  auto With(const Body& body) const {
    const nb::gil_scoped_acquire locked;
    try {
      return body(nb::handle(function_.get()));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;  // Such as Ctrl-C.
      throw Error("{}", nb::str(error.value()).c_str());
    }
  }

 private:
  std::shared_ptr<PyObject> function_;
};

Described Describe(const std::vector<TensorType>& types) {
  Described described;
  for (const TensorType& type : types) described.emplace_back(type.shape, NumpyName(type.type));
  return described;
}

AttrDict AttrsOf(const CustomCall& call) {
  AttrDict attrs;
  for (const auto& [name, value] : call.attrs.values()) {
    const auto copy = [&, &name = name, &value = value]<class... T>(std::tuple<T...>*) {
      ((std::holds_alternative<T>(value) ? void(attrs[name.c_str()] = nb::cast(std::get<T>(value)))
                                         : void()),
       ...);
    };
    copy(static_cast<std::tuple<bool, int32_t, int64_t, float, double, std::string,
                                std::vector<bool>, xir::Ints, std::vector<int64_t>,
                                std::vector<float>, std::vector<double>, xir::Strings>*>(nullptr));
  }
  return attrs;
}

Array Copy(const TensorType& type, const void* data) {
  Array array(type.shape, type.type);
  std::memcpy(array.data.data(), data, array.data.size());
  return array;
}

void Store(const std::vector<InputArray>& arrays, const CustomCall& call, CustomRun& run) {
  const std::span<void* const> results = run.results;
  if (arrays.size() != results.size())
    throw Error("it gave {} results, but was exported with {}", arrays.size(), results.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const ArrayView view = ViewOf(arrays[i]);
    TensorType wanted = call.results[i];
    if (call.bounded && !view.shape.empty()) {
      if (i == 0) run.rows = view.shape[0];
      if (run.rows > wanted.shape[0]) return;  // The caller reports it.
      wanted.shape[0] = static_cast<int>(run.rows);
    }
    const bool scalar = view.shape.empty() && wanted.shape == xir::Shape{1};
    if ((view.shape != wanted.shape && !scalar) || view.type != wanted.type) {
      throw Error(
          "result {} is {} {}, but was exported as {} {}; an operator whose shapes depend on the "
          "data needs a bound, and as many rows in each result",
          i, NumpyName(view.type), ListText(view.shape), NumpyName(wanted.type),
          ListText(wanted.shape));
    }
    std::copy_n(static_cast<const char*>(view.data), arrays[i].nbytes(),
                static_cast<char*>(results[i]));
  }
}

CustomKernel KernelOf(const Callback& function, const CustomCall& call) {
  return [function, call](CustomRun& run) {
    std::vector<Array> arrays;
    for (const void* input : run.inputs)
      arrays.push_back(Copy(run.input_types[arrays.size()], input));
    function.With([&](nb::handle compute) {
      Store(nb::cast<std::vector<InputArray>>(compute(ToNumpy(std::move(arrays)))), call, run);
    });
  };
}

void SetHost(nb::object claims, nb::object prepare, nb::object infer, nb::object bound) {
  SetCustomOpHost(
      {[claims = Callback(std::move(claims))](const std::string& type) {
         return claims.With([&](nb::handle function) { return nb::cast<bool>(function(type)); });
       },
       [prepare = Callback(std::move(prepare))](const CustomCall& call) {
         return prepare.With([&](nb::handle function) {
           const nb::object run = function(CustomCall(call));
           return run.is_none() ? CustomKernel() : KernelOf(Callback(run), call);
         });
       },
       [infer = Callback(std::move(infer))](const CustomCall& call) {
         return infer.With([&](nb::handle function) {
           std::vector<TensorType> types;
           for (const auto& [shape, dtype] : nb::cast<Described>(function(CustomCall(call))))
             types.push_back({shape, FromNumpyName(dtype)});
           return types;
         });
       },
       [bound = Callback(std::move(bound))](const CustomCall& call) {
         return bound.With(
             [&](nb::handle function) { return nb::cast<int>(function(CustomCall(call))); });
       }});
}

// One use of a custom operator in a run: what its C++ kernel got, and what it gave.
struct Trial {
  std::string where;
  CustomCall call;
  std::vector<Array> inputs;
  std::vector<Array> results;
};

std::vector<Trial> TryKernel(Session& session, const std::string& type,
                             std::span<const ArrayView> model_inputs) {
  if (!HasNativeKernel(type))
    throw Error("no plugin that has been loaded has a kernel for '{}'", type);
  std::unordered_map<const xir::Op*, std::string> seen;
  std::vector<Trial> trials;
  session.Run(model_inputs, [&](const xir::Op& op, const void* data) {
    if (std::ranges::count(op.users(), type, &xir::Op::type) > 0)
      seen[&op].assign(static_cast<const char*>(data), op.output().bytes());
    if (op.type() != type) return;
    const std::vector<const xir::Op*> siblings = ResultOps(session.graph(), op);
    if (*std::ranges::find_if(siblings, std::identity()) != &op) return;
    Trial& trial = trials.emplace_back(Trial{Where(op), ReadCustomCall(op), {}, {}});
    std::vector<const void*> inputs;
    std::vector<void*> results;
    for (const xir::Op* input : op.producers()) {
      inputs.push_back(IsConstant(*input) ? ConstantBytes(*input).view().data()
                                          : seen.at(input).data());
    }
    for (const TensorType& input : InputsNow(trial.call, inputs))
      trial.inputs.push_back(Copy(input, inputs[trial.inputs.size()]));
    for (const TensorType& result : trial.call.ResultsAndCount())
      trial.results.emplace_back(result.shape, result.type);
    for (Array& result : trial.results) {
      std::ranges::fill(result.data, '\xFF');  // NaN, so that an element that is not written shows.
      results.push_back(result.data.data());
    }
    PrepareCustomKernel(trial.call)(inputs, results);
    if (!trial.call.bounded) return;
    const auto rows = static_cast<int>(trial.results.back().values<int64_t>()[0]);
    trial.results.pop_back();
    for (Array& result : trial.results) {
      result.shape[0] = rows;
      result.data.resize(result.elements() * result.type.bytes());
    }
  });
  return trials;
}

}  // namespace

void BindCustomOps(nb::module_& module) {
  nb::class_<CustomCall>(module, "CustomCall")
      .def_ro("type", &CustomCall::type)
      .def_ro("overload", &CustomCall::overload)
      .def_ro("op_name", &CustomCall::op_name)
      .def_prop_ro("arguments",
                   [](const CustomCall& call) {
                     std::vector<std::pair<std::string, std::string>> arguments;
                     arguments.reserve(call.arguments.size());
                     for (const CustomArgument& argument : call.arguments)
                       arguments.emplace_back(argument.name, argument.kind);
                     return arguments;
                   })
      .def_prop_ro("attrs", AttrsOf)
      .def_prop_ro("inputs", [](const CustomCall& call) { return Describe(call.inputs); });
  nb::class_<Trial>(module, "Trial")
      .def_ro("where", &Trial::where)
      .def_ro("call", &Trial::call)
      .def("arrays", [](const Trial& trial) {
        return std::pair(ToNumpy(trial.inputs), ToNumpy(trial.results));
      });
  module.def("set_custom_op_host", SetHost);
  module.def("load_plugin", [](const nb::bytes& path) { LoadPlugin(Path(path)); });
  module.def("is_built_in", [](const std::string& type) { return FindOpDef(type) != nullptr; });
  module.def("try_kernel",
             [](Session& session, const std::string& type, const std::vector<InputArray>& inputs) {
               return WithoutGil([&] { return TryKernel(session, type, ViewsOf(inputs)); });
             });
}

}  // namespace dpuforge::python
