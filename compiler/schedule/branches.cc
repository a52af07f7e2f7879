#include "compiler/schedule/branches.h"

#include <algorithm>

namespace dpuforge::compiler {
namespace {

// The layers of one op.
struct Block {
  Range layers;
  std::vector<int> readers = {};
  int unmet = 0;
  int depth = 0;  // The longest chain of blocks that follows it.
};

std::vector<Block> BlocksOf(std::span<const Node> nodes) {
  std::vector<Block> blocks;
  std::vector<int> block_of;
  for (int index = 0; const Node& node : nodes) {
    if (index == 0 || node.layer.op != nodes[index - 1].layer.op) blocks.push_back({{index}});
    const int own = static_cast<int>(blocks.size()) - 1;
    block_of.push_back(own);
    blocks.back().layers.end = ++index;
    const auto follow = [&](const std::vector<int>& writers) {
      for (const int writer : writers) {
        std::vector<int>& readers = blocks[block_of[writer]].readers;
        if (block_of[writer] == own || (!readers.empty() && readers.back() == own)) continue;
        readers.push_back(own);
        ++blocks[own].unmet;
      }
    };
    for (const Read& read : node.inputs) follow(read.writers);
    follow(node.weight_writers);
  }
  for (size_t index = blocks.size(); index-- > 0;) {
    for (const int reader : blocks[index].readers)
      blocks[index].depth = std::max(blocks[index].depth, blocks[reader].depth + 1);
  }
  return blocks;
}

}  // namespace

std::vector<int> ShortBranchesFirst(std::span<const Node> nodes) {
  std::vector<Block> blocks = BlocksOf(nodes);
  std::vector<int> ready;  // A stack, so a branch is followed to its end.
  const auto push = [&](std::vector<int> released) {
    std::ranges::sort(released, std::greater<>(),
                      [&](int block) { return std::pair(blocks[block].depth, block); });
    ready.insert(ready.end(), released.begin(), released.end());
  };
  for (int block = static_cast<int>(blocks.size()); block-- > 0;) {
    if (blocks[block].unmet == 0) ready.push_back(block);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    const Block& block = blocks[ready.back()];
    ready.pop_back();
    for (int layer = block.layers.begin; layer < block.layers.end; ++layer) order.push_back(layer);
    std::vector<int> released;
    for (const int reader : block.readers) {
      if (--blocks[reader].unmet == 0) released.push_back(reader);
    }
    push(std::move(released));
  }
  return order;
}

}  // namespace dpuforge::compiler
