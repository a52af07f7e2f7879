
#include "base/text.h"
#include "op_registry/registry.h"
#include "tests/support/support.h"
#include "xir/wire.h"
#include "xir/xmodel.h"

namespace dpuforge::xir {
namespace {

std::string FromHex(std::string_view text) {
  std::string bytes;
  for (const std::string_view pair : Split(text, " "))
    bytes += static_cast<char>(ParseNumber<int>(pair, 16).value_or(0));
  return bytes;
}

Graph OneOp() {
  Graph graph("g");
  graph.Add({"x",
             "data",
             {},
             {{"shape", Ints{1, 4}}, {"data_type", "FLOAT32"}},
             {"x", {1, 4}, kFloat32, {}}});
  return graph;
}

TEST(Xmodel, ReadsBytesThatAmdsLibraryWrote) {
  const Graph graph =
      ParseXmodel(FromHex("0a 01 67 2a 3f 0a 01 78 12 04 64 61 74 61 1a 0f 0a 05 73 68 61 70 65 12 "
                          "06 72 04 0a 02 01 04 1a 16 0a "
                          "09 64 61 74 61 5f 74 79 70 65 12 09 5a 07 46 4c 4f 41 54 33 32 2a 0b 0a "
                          "01 78 12 02 01 04 28 04 30 20"));
  EXPECT_TRUE(graph == OneOp());
}

TEST(Xmodel, WritesZeroEmptyAndNegativeAttributesAsAmdDoes) {
  Graph graph = OneOp();
  graph.attrs = {{"a", 0}, {"b", -2}, {"c", Ints{3, 1}}};
  const std::string bytes = SerializeXmodel(graph);
  for (const char* value :
       {"61 12 02 28 00", "28 fe ff ff ff ff ff ff ff ff 01", "72 04 0a 02 03 01"}) {
    EXPECT_NE(bytes.find(FromHex(value)), std::string::npos) << value;
  }
}

template <class T>
T Example() {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(-3);
  } else if constexpr (std::is_constructible_v<T, std::string>) {
    return T(std::string("a\0b", 3));
  } else if constexpr (requires { typename T::mapped_type; }) {
    return {{"key", Example<typename T::mapped_type>()}, {"", {}}};
  } else {
    return {Example<typename T::value_type>(), typename T::value_type()};
  }
}

TEST(Xmodel, KeepsEveryKindOfAttributeEvenWhenEmpty) {
  Graph graph = OneOp();
#define DPUFORGE_ADD(name, ...)                   \
  graph.attrs.Set(#name, Example<__VA_ARGS__>()); \
  graph.attrs.Set("empty_" #name, __VA_ARGS__());
  DPUFORGE_ATTR_KINDS(DPUFORGE_ADD)
#undef DPUFORGE_ADD
  ASSERT_EQ(graph.attrs.values().size(), 58);
  EXPECT_TRUE(ParseXmodel(SerializeXmodel(graph)) == graph);
}

TEST(Xmodel, RefusesWhatWouldCrashAmdsLoader) {
  const auto reloaded = [](const auto& damage) {
    Graph graph = OneOp();
    damage(graph);
    return ParseXmodel(SerializeXmodel(graph));
  };
  const auto with_children = [&](const std::vector<Strings>& members) {
    return reloaded([&](Graph& graph) {
      Subgraph& root = graph.root.emplace();
      for (const Strings& names : members) root.children.push_back({"s", {}, names, {}});
    });
  };
  EXPECT_ERROR(ParseXmodel(""), "not an xmodel");
  EXPECT_ERROR(ParseXmodel(SerializeXmodel(OneOp()) + SerializeXmodel(OneOp())),
               "two ops are named 'x'");
  EXPECT_ERROR(reloaded([](Graph& g) { g.Find("x")->output().shape = {1, 0}; }), "has no elements");
  EXPECT_ERROR(reloaded([](Graph& g) { g.Find("x")->output().shape = {65536, 65536}; }), "2 GiB");
  EXPECT_ERROR(with_children({{"y"}}), "unknown op 'y'");
  EXPECT_ERROR(with_children({{"x"}, {"x"}}), "in two subgraphs");
  EXPECT_ERROR(with_children({{}}), "either ops or children");
}

// A tag is 8 * number + type. Each row ends with an empty field 5, which is 2a 00.
TEST(Wire, CountsFieldsWithoutParsingThem) {
  const struct {
    const char* name;
    const char* bytes;
    int count;
  } cases[] = {
      {"a payload that looks like the field is skipped", "0a 02 2a 00 2a 00", 1},
      {"a varint of ten bytes", "08 ff ff ff ff ff ff ff ff ff 01 2a 00", 1},
      {"four and eight fixed bytes", "0d 2a 00 2a 00 09 2a 00 2a 00 2a 00 2a 00 2a 00", 1},
      {"a tag and a length of two bytes each", "aa 00 80 00 2a 00", 2},
      {"an unknown group, which the parser accepts, hides nothing", "7b 7c 2a 00", 1},
      {"a length past the end stops the count", "2a 00 2a 03 2a 00", 1},
      {"so does a length of 2^32", "0a 80 80 80 80 10 2a 00", 0},
      {"and a varint of eleven bytes", "08 ff ff ff ff ff ff ff ff ff ff 01 2a 00", 0},
      {"and field number 0", "00 00 2a 00", 0},
      {"and type 6", "0e 2a 00", 0},
  };
  for (const auto& c : cases) EXPECT_EQ(CountFields(FromHex(c.bytes), 5), c.count) << c.name;
}

TEST(Attrs, NeverConvert) {
  const Attrs attrs = {{"axis", int64_t{1}}};
  EXPECT_ERROR(attrs.Get<int>("axis"), "'axis' is a int64_value but must be a int32_value");
  EXPECT_ERROR(attrs.Get<int>("other"), "'other' is missing");
}

TEST(Verify, RefusesAStoredShapeThatTheInputsDoNotGive) {
  Graph graph = OneOp();
  graph.Add({"y", "relu", {{"input", {graph.Find("x")}}}, {}, {"y", {1, 400}, kFloat32, {}}});
  EXPECT_ERROR(Verify(graph), "relu 'y': its output is stored as FLOAT32 [1, 400]");
}

}  // namespace
}  // namespace dpuforge::xir
