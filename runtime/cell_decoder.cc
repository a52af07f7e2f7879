#include "runtime/cell_decoder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "op_registry/work.h"

namespace dpuforge::runtime {
namespace {

constexpr int kCells = CellGraph::kCells;
constexpr int kGroup = 8;  // Cells that are passed over together, as most are.
constexpr int kCacheLine = 64;

std::vector<Step> StepsOf(const xir::Graph& graph, ThreadPool& pool) {
  std::vector<Step> steps;
  for (const xir::Op& op : graph) {
    if (!IsInput(op)) steps.push_back(StepOf(op, {}, pool));
  }
  return steps;
}

int8_t Largest(const int8_t* scores, int64_t count) {
  int8_t best = INT8_MIN;
  for (int64_t i = 0; i < count; ++i) best = std::max(best, scores[i]);
  return best;
}

// The same in several vectors, of which none waits for another.
int8_t LargestOfMany(const int8_t* scores, int64_t count) {
  using Bytes [[gnu::vector_size(16)]] = int8_t;
  const auto larger = [](Bytes a, Bytes b) { return a > b ? a : b; };
  Bytes best[4];
  for (Bytes& bytes : best) bytes = Bytes{} + INT8_MIN;
  for (; count >= int64_t{sizeof(best)}; count -= sizeof(best)) {
    for (Bytes& bytes : best) {
      Bytes next;
      std::memcpy(&next, std::exchange(scores, scores + sizeof(next)), sizeof(next));
      bytes = larger(bytes, next);
    }
  }
  const auto lanes = std::bit_cast<std::array<int8_t, sizeof(Bytes)>>(
      larger(larger(best[0], best[1]), larger(best[2], best[3])));
  return std::max(Largest(lanes.data(), std::ssize(lanes)), Largest(scores, count));
}

// Whether the scores of all cells follow each other.
bool HasDenseScores(const CellGraph& level) {
  const std::vector<int>& places = level.sources[level.gate_source].cells;
  const auto apart = [&](int place, int next) { return next - place != level.gates; };
  return std::ranges::adjacent_find(places, apart) == places.end();
}

// Calls `visit(value, place)` for each value of the first cell in a tensor of [..][kCells][inner].
// That of the next cell lies `inner` further on.
template <class Visit>
void ForEachValue(int64_t values, int64_t inner, const Visit& visit) {
  for (int64_t first = 0; first < values; first += inner) {
    for (int64_t i = 0; i < inner; ++i) visit(first + i, first * kCells + i);
  }
}

}  // namespace

CellDecoder::CellDecoder(const CellGraph& level, const std::vector<const xir::Op*>& tensors,
                         ThreadPool& pool)
    : level_(level),
      executor_(StepsOf(level.graph, pool), level.inputs, {level.result}),
      is_dense_(HasDenseScores(level)) {
  for (const CellSource& source : level.sources) {
    places_.push_back(std::ranges::find(tensors, source.tensor) - tensors.begin());
    pointers_.push_back(inputs_.emplace_back(source.values.size() * kCells).data());
  }
}

void CellDecoder::AddPassing(Inputs buffers, float confidence, vision::CellRows& rows) {
  const auto passes = [&](float gate) { return gate > confidence; };
  const auto least =
      std::ranges::find_if(level_.largest_gate, passes) - level_.largest_gate.begin() - 128;
  const int8_t* scores =
      static_cast<const int8_t*>(buffers[places_[level_.gate_source]]) + level_.gate_offset;
  const std::vector<int>& places = level_.sources[level_.gate_source].cells;
  const auto count = static_cast<int>(places.size());
  std::vector<int> cells;
  for (int first = 0; first < count; first += kGroup) {
    const int end = std::min(first + kGroup, count);
    if (is_dense_ &&
        LargestOfMany(scores + places[first], int64_t{end - first} * level_.gates) < least)
      continue;
    for (int cell = first; cell < end; ++cell) {
      if (Largest(scores + places[cell], level_.gates) >= least) cells.push_back(cell);
    }
  }
  for (size_t first = 0; first < cells.size(); first += kCells)
    Decode(buffers, std::span(cells).subspan(first, std::min<size_t>(kCells, cells.size() - first)),
           rows.values);
  for (const int cell : cells) rows.cells.push_back(level_.first_cell + cell);
}

void CellDecoder::Decode(Inputs buffers, std::span<const int> cells, std::vector<float>& values) {
  const int64_t count = std::ssize(cells);
  for (size_t s = 0; s < inputs_.size(); ++s) {
    const CellSource& source = level_.sources[s];
    std::array<int, kCells> starts;
    std::ranges::transform(cells, starts.begin(), [&](int cell) { return source.cells[cell]; });
    const auto gather = [&, inner = source.inner](const auto* tensor, float step) {
      ForEachValue(std::ssize(source.values), inner, [&](int64_t value, int64_t place) {
        const auto* const from = tensor + source.values[value];
        float* const to = &inputs_[s][place];
        for (int64_t k = 0; k < count; ++k)
          to[k * inner] = static_cast<float>(from[starts[k]]) * step;
      });
    };
    source.step != 0 ? gather(static_cast<const int8_t*>(buffers[places_[s]]), source.step)
                     : gather(ConstantValues<float>(*source.tensor).data(), 1);
  }
  const auto* result = static_cast<const float*>(executor_.Run(pointers_)[0]);
  const int64_t width = level_.result->output().elements() / kCells;
  const int64_t inner = level_.inner;
  values.resize(values.size() + count * width);
  float* const rows = values.data() + values.size() - count * width;
  ForEachValue(width, inner, [&](int64_t value, int64_t place) {
    for (int64_t k = 0; k < count; ++k) rows[k * width + value] = result[place + k * inner];
  });
}

Work DecoderWork(const CellGraph& level, double passing) {
  const auto cells = static_cast<double>(level.sources[level.gate_source].cells.size());
  passing = std::min(passing, cells);
  // The largest of a cell's scores, or of a group's, is found in vectors but for the last few.
  const auto search = [](int scores) {
    return Work({{Effort::kByteStep, scores}, {Effort::kScalarStep, 4 + scores % 8}});
  };
  Work work(Effort::kStridedMove, passing * Elements(*level.result) / kCells);
  const bool is_dense = HasDenseScores(level);
  if (is_dense) work.Add(search(kGroup * level.gates), cells / kGroup);
  work.Add(search(level.gates), is_dense ? std::min(kGroup * passing, cells) : cells);
  work.bytes = cells * std::max(level.gates, is_dense ? 0 : kCacheLine);
  for (const CellSource& source : level.sources)
    work.Add(Effort::kScalarStep, 1.5 * passing * static_cast<double>(source.values.size()));
  for (const xir::Op& op : level.graph) {
    Work own = WorkOf(op);
    own.Add(StepWork());
    work.Add(own, std::ceil(passing / kCells));
  }
  return work;
}

}  // namespace dpuforge::runtime
