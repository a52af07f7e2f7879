#include "xir/xmodel.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/logging.h>

#include <type_traits>
#include <unordered_set>

#include "base/error.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "xir/limits.h"
#include "xir/wire.h"
#include "xmodel.pb.h"

namespace dpuforge::xir {
namespace {

using WireAttrs = google::protobuf::Map<std::string, wire::Attr>;

// Scalars and strings lie on the wire as they are. Everything else is wrapped in a message with
// the one field `value`.
template <class T>
constexpr bool kIsBare = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;
template <class T>
concept IsMap = requires { typename T::mapped_type; };

template <class T, class Wire>
T Unwrap(const Wire& message) {
  if constexpr (kIsBare<T>) {
    return message;
  } else if constexpr (std::is_same_v<T, Bytes>) {
    return Bytes(message.value());
  } else if constexpr (IsMap<T>) {
    T map;
    for (const auto& entry : message.value())
      map[entry.first] = Unwrap<typename T::mapped_type>(entry.second);
    return map;
  } else {
    T list;
    for (const auto& item : message.value()) list.push_back(Unwrap<typename T::value_type>(item));
    return list;
  }
}

template <class T, class Wire>
void Wrap(const T& value, Wire& message) {
  if constexpr (kIsBare<T>) {
    message = value;
  } else if constexpr (std::is_same_v<T, Bytes>) {
    message.set_value(std::string(value.view()));
  } else if constexpr (IsMap<T>) {
    for (const auto& [key, item] : value) Wrap(item, (*message.mutable_value())[key]);
  } else {
    for (const typename T::value_type& item : value) Wrap(item, *message.mutable_value()->Add());
  }
}

template <class T, class Message>
void WriteAttr(const T& value, Message& attr, const auto& set, const auto& wrapper) {
  if constexpr (kIsBare<T>) {
    set(attr, value);
  } else {
    Wrap(value, *wrapper(attr));
  }
}

// Before version 3.15, Protobuf generates no `has_` function for these.
template <class T>
bool HoldsBare(const wire::Attr& attr) {
  using Attr = wire::Attr;
  const auto is = [&]<class Kind>(const Kind& /*example*/, Attr::ValueCase which) {
    return std::is_same_v<T, Kind> && attr.value_case() == which;
  };
  return is(false, Attr::kBoolValue) || is(int32_t{}, Attr::kInt32Value) ||
         is(uint32_t{}, Attr::kUint32Value) || is(int64_t{}, Attr::kInt64Value) ||
         is(uint64_t{}, Attr::kUint64Value) || is(0.0F, Attr::kFloatValue) ||
         is(0.0, Attr::kDoubleValue) || is(std::string(), Attr::kStringValue);
}

template <class T>
bool Holds(const wire::Attr& attr, const auto& has_wrapper) {
  if constexpr (kIsBare<T>) {
    return HoldsBare<T>(attr);
  } else {
    return has_wrapper(attr);
  }
}

Attrs ReadAttrs(const WireAttrs& messages) {
  Attrs attrs;
  for (const auto& [key, attr] : messages) {
#define DPUFORGE_READ(name, ...)                                                          \
  if (Holds<__VA_ARGS__>(attr, [](const auto& message) { return message.has_##name(); })) \
    attrs.Set(key, Unwrap<__VA_ARGS__>(attr.name()));
    DPUFORGE_ATTR_KINDS(DPUFORGE_READ)
#undef DPUFORGE_READ
    if (!attrs.Has(key)) throw Error("attribute '{}' has no value", key);
  }
  return attrs;
}

void WriteAttrs(const Attrs& attrs, WireAttrs& messages) {
  for (const auto& [key, value] : attrs.values()) {
#define DPUFORGE_WRITE(name, ...)                                                    \
  if (const auto* held = std::get_if<__VA_ARGS__>(&value)) {                         \
    WriteAttr(                                                                       \
        *held, messages[key], [](auto& attr, const auto& v) { attr.set_##name(v); }, \
        [](auto& attr) { return attr.mutable_##name(); });                           \
  }
    DPUFORGE_ATTR_KINDS(DPUFORGE_WRITE)
#undef DPUFORGE_WRITE
  }
}

Tensor ReadTensor(const wire::Tensor& message) {
  if (message.kind() < 0 || message.kind() > static_cast<int>(DataType::Kind::kFloat) ||
      message.bits() < 1 || message.bits() > 64) {
    throw Error("its tensor has the unknown type {} of {} bits", message.kind(), message.bits());
  }
  Tensor tensor = {.name = message.name(),
                   .shape = {message.dims().begin(), message.dims().end()},
                   .type = {static_cast<DataType::Kind>(message.kind()), message.bits()},
                   .attrs = ReadAttrs(message.attrs())};
  CheckShape(tensor.shape, tensor.type);
  return tensor;
}

void ReadOp(const wire::Op& message, Graph& graph) {
  std::vector<Arg> args;
  for (const wire::Arg& arg : message.args()) {
    args.push_back({arg.name(), {}});
    for (const std::string& name : arg.ops()) {
      if (graph.Find(name) == nullptr)
        throw Error("it reads '{}', but no such op comes before it", name);
      args.back().ops.push_back(graph.Find(name));
    }
  }
  graph.Add({message.name(), message.type(), std::move(args), ReadAttrs(message.attrs()),
             ReadTensor(message.output())});
}

void WriteOp(const Op& op, wire::Op& message) {
  message.set_name(op.name());
  message.set_type(op.type());
  WriteAttrs(op.attrs(), *message.mutable_attrs());
  for (const Arg& arg : op.args()) {
    wire::Arg& written = *message.add_args();
    written.set_name(arg.name);
    for (const Op* producer : arg.ops) written.add_ops(producer->name());
  }
  wire::Tensor& tensor = *message.mutable_output();
  tensor.set_name(op.output().name);
  for (const int32_t extent : op.shape()) tensor.add_dims(extent);
  tensor.set_kind(static_cast<int>(op.data_type().kind));
  tensor.set_bits(op.data_type().bits);
  WriteAttrs(op.output().attrs, *tensor.mutable_attrs());
}

Subgraph ReadSubgraph(const wire::Subgraph& message) {
  Subgraph subgraph = {
      message.name(), ReadAttrs(message.attrs()), {message.ops().begin(), message.ops().end()}, {}};
  for (const wire::Subgraph& child : message.children()) {
    if (child.ops().empty() == child.children().empty()) {
      throw Error("subgraph '{}' must have either ops or children", child.name());
    }
    subgraph.children.push_back(ReadSubgraph(child));
  }
  return subgraph;
}

void WriteSubgraph(const Subgraph& subgraph, wire::Subgraph& message) {
  message.set_name(subgraph.name);
  WriteAttrs(subgraph.attrs, *message.mutable_attrs());
  for (const std::string& name : subgraph.op_names) message.add_ops(name);
  for (const Subgraph& child : subgraph.children) WriteSubgraph(child, *message.add_children());
}

void CheckMembership(const Subgraph& root, const Graph& graph) {
  std::unordered_set<std::string> placed;
  for (const Subgraph& child : root.children) {
    for (const std::string& name : child.AllOpNames()) {
      if (graph.Find(name) == nullptr)
        throw Error("subgraph '{}' names the unknown op '{}'", child.name, name);
      if (!placed.insert(name).second) throw Error("op '{}' is in two subgraphs", name);
    }
  }
}

wire::Graph ParseMessage(std::string_view bytes) {
  CheckOpCount(CountFields(bytes, wire::Graph::kOpsFieldNumber));
  const google::protobuf::LogSilencer quiet;
  wire::Graph message;
  if (bytes.size() > kMaxFileBytes ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      message.ops().empty()) {
    throw Error("it is not an xmodel, or it is damaged or cut short");
  }
  return message;
}

Graph ReadGraph(const wire::Graph& message) {
  Graph graph(message.name());
  graph.attrs = ReadAttrs(message.attrs());
  graph.op_defs = {message.op_defs().begin(), message.op_defs().end()};
  for (const wire::Op& op : message.ops()) {
    CheckInterrupt();
    WithContext(fmt::format("op '{}'", op.name()), [&] { ReadOp(op, graph); });
  }
  if (message.has_root()) CheckMembership(graph.root.emplace(ReadSubgraph(message.root())), graph);
  return graph;
}

}  // namespace

Graph ParseXmodel(std::string_view bytes) { return ReadGraph(ParseMessage(bytes)); }

Graph LoadXmodel(const std::string& path) {
  std::string bytes = ReadFile(path);
  return WithContext(path, [&] {
    const wire::Graph message = ParseMessage(bytes);
    std::string().swap(bytes);  // Otherwise the weights would be in memory three times.
    return ReadGraph(message);
  });
}

std::string SerializeXmodel(const Graph& graph) {
  wire::Graph message;
  message.set_name(graph.name);
  WriteAttrs(graph.attrs, *message.mutable_attrs());
  for (const Op& op : graph) WriteOp(op, *message.add_ops());
  if (graph.root) WriteSubgraph(*graph.root, *message.mutable_root());
  for (const std::string& definition : graph.op_defs) message.add_op_defs(definition);
  const size_t size = message.ByteSizeLong();
  if (size > kMaxFileBytes)
    throw Error("the model needs {} bytes, but an xmodel holds under 2 GiB", size);

  std::string bytes(size, '\0');
  google::protobuf::io::ArrayOutputStream array(bytes.data(), static_cast<int>(size));
  google::protobuf::io::CodedOutputStream stream(&array);
  stream.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&stream);
  stream.Trim();
  return bytes;
}

void SaveXmodel(const Graph& graph, const std::string& path) {
  WriteFileAtomically(path, SerializeXmodel(graph));
}

}  // namespace dpuforge::xir
