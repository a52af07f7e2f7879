// The copies that cut a tail into parts, and that join the results.
#include <algorithm>

#include "compiler/codegen/pass.h"

namespace dpuforge::compiler {
namespace {

// One row to copy.
struct Line {
  dpu::BankAddress from;
  dpu::BankAddress to;
};

// An instruction takes the lines that lie at one address of successive banks in both maps.
void EmitLines(Pass& pass, std::span<const Line> lines, RowCopy copy) {
  const auto follows = [&](dpu::BankAddress a, dpu::BankAddress b) {
    return b.bank == a.bank + 1 && b.word == a.word && b.bank % pass.target.group_banks != 0;
  };
  for (size_t first = 0, end = 0; first < lines.size(); first = end) {
    for (end = first + 1; end < lines.size() &&
                          static_cast<int>(end - first) < pass.target.alu_rows &&
                          follows(lines[end - 1].from, lines[end].from) &&
                          follows(lines[end - 1].to, lines[end].to);)
      ++end;
    copy.rows = static_cast<int>(end - first);
    EmitCopy(lines[first].from, lines[first].to, copy, pass.tasks.instructions());
  }
}

Range PartOf(Range columns, int part, int length) {
  return {columns.begin + part * length,
          std::min(columns.begin + (part + 1) * length, columns.end)};
}

}  // namespace

// The parts' padding differs, which no instruction can express. So it is stored as zeros.
void GatherTail(Pass& pass, int index, const Stage& tail) {
  const Stage& stage = pass.segment.stages[index];
  const Operand& input = stage.inputs[0];
  const Operand& gathered = tail.inputs[0];
  const Frame& from = pass.frames[input.store];
  const Frame& to = pass.frames[gathered.store];
  const Range columns = pass.columns.stages[index];
  const Range rows = {stage.height - stage.tail.rows, stage.height};
  const int kernel = tail.rows.stride;
  const int words = to.pixel_words;
  pass.tasks.Begin(pass.chains[index].helper, stage.op);
  std::vector<Line> lines;
  const Range down = stage.rows.Window(rows, 0);
  const Range real_rows = stage.rows.Inputs(rows, from.store->height);
  if (down != real_rows ||
      stage.columns.Window(columns, 0) != stage.columns.Inputs(columns, from.store->width)) {
    for (int row = 0; row < tail.height; ++row)
      lines.push_back({to.At(row * kernel, 0), to.At(row * kernel, 0)});
    for (int tap = 0; tap < kernel; ++tap) {
      EmitLines(pass, lines, {to.columns.size(), words, words, words, true});
      for (Line& line : lines) line.from = line.to = line.to + to.ring.row_words;
    }
  }
  for (int part = 0; part < stage.tail.parts; ++part) {
    const Range own = PartOf(columns, part, tail.width);
    if (own.empty()) continue;
    const Range real = stage.columns.Inputs(own, from.store->width);
    const int skipped = real.begin - stage.columns.Window(own, 0).begin;
    for (int tap = 0; tap < kernel; ++tap) {
      lines.clear();
      for (int i = 0; i < rows.size(); ++i) {
        const int source = down.begin + i * stage.rows.stride + tap;
        if (source < real_rows.begin || source >= real_rows.end) continue;
        lines.push_back({from.At(source, real.begin, input.word),
                         to.At((part * rows.size() + i) * kernel + tap, skipped)});
      }
      EmitLines(pass, lines, {real.size(), words, words, words});
    }
  }
  for (int row = real_rows.begin; row < real_rows.end; ++row)
    pass.Access(input, row, {0, words}, false);
  for (int row = 0; row < tail.height * kernel; ++row) pass.Access(gathered, row, {0, words}, true);
  pass.tasks.End();
}

void ScatterTail(Pass& pass, int index, const Stage& tail, Range words) {
  const Stage& stage = pass.segment.stages[index];
  const Frame& from = pass.frames[tail.output.store];
  const Frame& to = pass.frames[stage.output.store];
  const int rows = stage.tail.rows;
  const int first_row = stage.height - rows;
  pass.tasks.Begin(pass.chains[index].helper, stage.op);
  for (int part = 0; part < stage.tail.parts; ++part) {
    const Range own = PartOf(pass.columns.stages[index], part, tail.width);
    std::vector<Line> lines;
    for (int i = 0; i < rows && !own.empty(); ++i) {
      lines.push_back({from.At(part * rows + i, 0, words.begin),
                       to.At(first_row + i, own.begin, stage.output.word + words.begin)});
    }
    EmitLines(pass, lines, {own.size(), words.size(), from.pixel_words, to.pixel_words});
  }
  for (int row = 0; row < tail.height; ++row) pass.Access(tail.output, row, words, false);
  for (int i = 0; i < rows; ++i) pass.Access(stage.output, first_row + i, words, true);
  pass.tasks.End();
}

}  // namespace dpuforge::compiler
