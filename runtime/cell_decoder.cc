#include "runtime/cell_decoder.h"

#include <algorithm>
#include <cmath>

#include "op_registry/work.h"

namespace dpuforge::runtime {
namespace {

constexpr int kCells = CellGraph::kCells;

std::vector<Step> StepsOf(const xir::Graph& graph, ThreadPool& pool) {
  std::vector<Step> steps;
  for (const xir::Op& op : graph) {
    if (!IsInput(op)) steps.push_back(StepOf(op, {}, pool));
  }
  return steps;
}

// Calls `visit(value, place)` for the values of one cell in a tensor of [..][kCells][inner].
template <class Visit>
void ForEachValue(int64_t values, int64_t inner, int64_t cell, const Visit& visit) {
  for (int64_t first = 0; first < values; first += inner) {
    for (int64_t i = 0; i < inner; ++i) visit(first + i, first * kCells + cell * inner + i);
  }
}

}  // namespace

CellDecoder::CellDecoder(const CellGraph& level, const std::vector<const xir::Op*>& tensors,
                         ThreadPool& pool)
    : level_(level), executor_(StepsOf(level.graph, pool), level.inputs, {level.result}) {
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
  const int gates = level_.gates;
  std::vector<int> cells;
  for (int cell = 0; const int place : level_.sources[level_.gate_source].cells) {
    int8_t best = INT8_MIN;
    for (int gate = 0; gate < gates; ++gate) best = std::max(best, scores[place + gate]);
    if (best >= least) cells.push_back(cell);
    ++cell;
  }
  for (size_t first = 0; first < cells.size(); first += kCells)
    Decode(buffers, std::span(cells).subspan(first, std::min<size_t>(kCells, cells.size() - first)),
           rows.values);
  for (const int cell : cells) rows.cells.push_back(level_.first_cell + cell);
}

void CellDecoder::Decode(Inputs buffers, std::span<const int> cells, std::vector<float>& values) {
  for (size_t s = 0; s < inputs_.size(); ++s) {
    const CellSource& source = level_.sources[s];
    const auto gather = [&](const auto* tensor, float step) {
      for (int64_t k = 0; k < std::ssize(cells); ++k) {
        const auto* own = tensor + source.cells[cells[k]];
        ForEachValue(std::ssize(source.values), source.inner, k, [&](int64_t value, int64_t place) {
          inputs_[s][place] = static_cast<float>(own[source.values[value]]) * step;
        });
      }
    };
    source.step != 0 ? gather(static_cast<const int8_t*>(buffers[places_[s]]), source.step)
                     : gather(ConstantValues<float>(*source.tensor).data(), 1);
  }
  const auto* result = static_cast<const float*>(executor_.Run(pointers_)[0]);
  for (int64_t k = 0; k < std::ssize(cells); ++k) {
    ForEachValue(level_.result->output().elements() / kCells, level_.inner, k,
                 [&](int64_t /*value*/, int64_t place) { values.push_back(result[place]); });
  }
}

Work DecoderWork(const CellGraph& level, double passing) {
  const auto cells = static_cast<double>(level.sources[level.gate_source].cells.size());
  passing = std::min(passing, cells);
  // Each cell's largest score is found in vectors, but for its last few.
  Work work({{Effort::kByteStep, cells * level.gates},
             {Effort::kScalarStep, cells * (4 + level.gates % 8)},
             {Effort::kScalarStep, 2 * passing * Elements(*level.result) / kCells}});
  work.bytes = cells * level.gates;
  for (const CellSource& source : level.sources)
    work.Add(Effort::kScalarStep, 2 * passing * static_cast<double>(source.values.size()));
  for (const xir::Op& op : level.graph) {
    Work own = WorkOf(op);
    own.Add(StepWork());
    work.Add(own, std::ceil(passing / kCells));
  }
  return work;
}

}  // namespace dpuforge::runtime
