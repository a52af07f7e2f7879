// All cases are for B512: words of 8 bytes, two groups of four banks, and two rows for each ALU or
// ELEW instruction.
#include "compiler/schedule/banks.h"
#include "compiler/schedule/cost.h"
#include "tests/support/support.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

TEST(Banks, GiveEachStoreARing) {
  using Placed = std::array<int, 4>;  // Group, first word, slots, and words of a slot.
  const Store map = {.height = 40, .width = 10, .channels = 9};
  const StoreUse wave = {.laps = 2, .all_laps = 10, .handovers = 1, .steps = {0, 2}};
  const auto row_of = [](int words) { return Store{1, words, 8}; };
  const auto during = [](int begin, int end) { return StoreUse{1, 1, 0, {begin, end}}; };
  const StoreUse now = during(0, 2);
  const struct {
    const char* name;
    std::vector<Store> stores;
    std::vector<StoreUse> uses;
    std::vector<Placed> expected;  // None if they do not fit.
    Tiling tiling = {};
    Slack slack = {};
  } cases[] = {
      {"9 channels take two words, and a handover a spare lap", {map}, {wave}, {{0, 0, 3, 20}}},
      {"without slack only the live laps count", {map}, {wave}, {{0, 0, 2, 20}}, {}, {0}},
      {"two rows in a bank double the slot", {{40, 10, 9, 2}}, {wave}, {{0, 0, 3, 40}}},
      {"a map that is whole needs no spare lap", {map}, {{2, 2, 1}}, {{0, 0, 2, 20}}},
      {"unless the next strip can use it", {map}, {{2, 2, 1}}, {{0, 0, 3, 10}}, {.strips = 2}},
      {"equal rows are never replaced", {{40, 10, 9, 1, 0, false, true}}, {wave}, {{0, 0, 2, 20}}},
      {"2,048 words fit", {row_of(2048)}, {now}, {{0, 0, 1, 2048}}},
      {"2,049 do not", {row_of(2049)}, {now}, {}},
      {"the largest goes first, and each as low as it can",
       {row_of(100), row_of(300), row_of(200)},
       {now, now, now},
       {{1, 200, 1, 100}, {0, 0, 1, 300}, {1, 0, 1, 200}}},
      {"free words in two groups do not add up",
       {row_of(1100), row_of(1100), row_of(1100)},
       {now, now, now},
       {}},
      {"a dead store's words are reused",
       {row_of(100), row_of(100)},
       {now, during(2, 4)},
       {{0, 0, 1, 100}, {0, 0, 1, 100}}},
      {"but not within the extra steps",
       {row_of(100), row_of(100)},
       {now, during(2, 4)},
       {{0, 0, 1, 100}, {1, 0, 1, 100}},
       {},
       {.extra_steps = 1}},
      {"a kept input stays whole and for ever, beside one chunk of the output",
       {map, {40, 10, 32, 1, 0, true}},
       {wave, {2, 10, 1, {2, 4}}},
       {{0, 0, 10, 20}, {1, 0, 3, 10}},
       {.chunk_channels = 8, .keep_input = true}},
  };
  for (const auto& c : cases) {
    const Stage last = {0, nullptr, 1, 1, {.channels = c.stores.back().channels}};
    Widths widths;
    for (const Store& store : c.stores)
      widths.widest_stores.push_back(store.width / c.tiling.strips);
    const auto rings = AllocateRings({c.stores, {last}}, {{}, c.uses}, c.tiling, widths, c.slack,
                                     dpu::FindTarget("B512"));
    std::vector<Placed> placed;
    for (const Ring& ring : rings.value_or(std::vector<Ring>()))
      placed.push_back({ring.group, ring.first_word, ring.slots, ring.slot_words});
    EXPECT_EQ(placed, c.expected) << c.name;
  }
}

// The segment before has one ring at the start of each group. The next one needs 40 words.
TEST(Banks, TurnToTheWordsThatAreFreeFirst) {
  const struct {
    const char* name;
    std::array<int, 2> words;
    std::array<int, 2> last_steps;
    int group;
    int first_word;
  } cases[] = {
      {"an empty group is taken", {2048, 0}, {5, 5}, 1, 0},
      {"a turn is a multiple of 32 words", {100, 2048}, {5, 5}, 0, 128},
      {"of two full groups, the one that is done first", {2048, 2048}, {5, 3}, 1, 0},
      {"whichever that is", {2048, 2048}, {3, 5}, 0, 0},
  };
  for (const auto& c : cases) {
    const Order before = {{}, {{.steps = {0, c.last_steps[0]}}, {.steps = {0, c.last_steps[1]}}}};
    const std::array<Ring, 2> taken = {
        {{.group = 0, .slot_words = c.words[0]}, {.group = 1, .slot_words = c.words[1]}}};
    std::array next = {Ring{.slot_words = 40}};
    TurnToFollow(before, taken, {{}, {StoreUse()}}, next, dpu::FindTarget("B512"));
    EXPECT_EQ(next[0].group, c.group) << c.name;
    EXPECT_EQ(next[0].first_word, c.first_word) << c.name;
  }
}

// Eight pixels of one word each in a row.
View Map(int buffer, int height, int64_t pixel_step = 8) {
  return {buffer, 0, height, 8, 8, 8 * pixel_step, pixel_step};
}

Layer Convolution(int height, int kernel) {
  const Axis axis = {.phases = {{{kernel, kernel / 2}}}};
  const int taps = kernel * kernel;
  return {0,
          Unit::kConv,
          {Map(1, height)},
          Map(3, height),
          axis,
          axis,
          {kConstantBuffer, 0, 8, taps, 8, 8 * taps, 8}};
}

// A row moves in 15 + 8 = 23 cycles, and rows are saved in pairs. An instruction computes for
// 46 + taps * 8 cycles, and a bank's weights come in 15 cycles plus one for each word. To the
// busiest engine are added the transfers over (rounds + 1), 1/32 for each byte, and 92. In a tight
// segment, 0.7 of the transfers also hold up the computing.
TEST(Cost, FollowsTheCycleModel) {
  const Layer copy = {.inputs = {Map(1, 4)}, .output = Map(3, 4)};
  const struct {
    const char* name;
    Layer layer;
    int strips;
    double busiest;
    double tight;
    double added;
  } cases[] = {
      {"a copy waits for MISC", copy, 1, 2 * 54, 2 * 54 + 0.7 * 138, 138 / 2.0 + 512 / 32.0 + 92},
      {"each strip pays the overheads again, with rows of 15 + 4 cycles", copy, 2, 4 * 50,
       4 * 50 + 0.7 * 228, 228 / 3.0 + 512 / 32.0 + 92},
      {"pixels with gaps cost a burst each, so a row takes 15 + 4 + 8 * 1.2",
       {.inputs = {Map(1, 4, 16)}, .output = Map(3, 4)},
       1,
       4 * 28.6,
       2 * 54 + 0.7 * 160.4,
       160.4 / 2 + 512 / 32.0 + 92},
      {"a sum loads two maps, and its operands count as taps",
       {.inputs = {Map(1, 4), Map(2, 4)}, .output = Map(3, 4)},
       1,
       8 * 23,
       2 * 62 + 0.7 * 230,
       230 / 2.0 + 768 / 32.0 + 92},
      {"an ALU takes the time of 5.4 taps at least",
       {.unit = Unit::kAlu,
        .inputs = {Map(1, 4)},
        .output = Map(3, 4),
        .mode = dpu::AluMode::kMaxPool},
       1,
       2 * 89.2,
       2 * 89.2 + 0.7 * 138,
       138 / 2.0 + 512 / 32.0 + 92},
      {"weights share LOAD with the rows", Convolution(4, 1), 1, 4 * 23 + 8 * 16, 4 * 23 + 8 * 16,
       138 / 2.0 + (512 + 64) / 32.0 + 92},
      {"four bands load their weights once, and hide more of the transfers", Convolution(16, 3), 1,
       16 * 23 + 8 * 24, 4 * 118 + 0.7 * 552, 552 / 5.0 + (2048 + 576) / 32.0 + 92},
  };
  const dpu::Target target = dpu::FindTarget("B512");
  for (const auto& c : cases) {
    const std::array nodes = {Node{c.layer, std::vector<Read>(c.layer.inputs.size()), {}}};
    const Segment segment = BuildSegment(nodes, {0, 1}, {}, target).value_or(Segment());
    const Cost cost = EstimateCost(segment, OrderSteps(segment, target), {c.strips},
                                   MeasureStrips(segment, c.strips), target);
    EXPECT_NEAR(cost.overlapped, c.busiest + c.added, 1e-9) << c.name;
    EXPECT_NEAR(cost.tight, c.tight + c.added, 1e-9) << c.name;
  }
}

}  // namespace
}  // namespace dpuforge::compiler
