// Runs a level's graph on the cells whose int8 scores pass.
#pragma once

#include "runtime/cell_graph.h"
#include "runtime/executor.h"
#include "vision/head.h"

namespace dpuforge::runtime {

class CellDecoder {
 public:
  // `tensors` has the level's int8 sources among others. The level and the pool must outlive it.
  CellDecoder(const CellGraph& level, const std::vector<const xir::Op*>& tensors, ThreadPool& pool);

  // `buffers` are those of the `tensors`.
  void AddPassing(Inputs buffers, float confidence, vision::CellRows& rows);

 private:
  void Decode(Inputs buffers, std::span<const int> cells, std::vector<float>& values);

  const CellGraph& level_;
  Executor executor_;
  bool is_dense_;
  std::vector<size_t> places_;  // Of each source among the tensors.
  std::vector<std::vector<float>> inputs_;
  std::vector<const void*> pointers_;
};

// Of `AddPassing`, if that many cells pass.
[[nodiscard]] Work DecoderWork(const CellGraph& level, double passing);

}  // namespace dpuforge::runtime
