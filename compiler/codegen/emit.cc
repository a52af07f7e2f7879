#include "compiler/codegen/emit.h"

#include <algorithm>

#include "compiler/lower/parcels.h"
#include "compiler/schedule/bands.h"

namespace dpuforge::compiler {
namespace {

using dpu::Instruction;
using dpu::Opcode;
using enum dpu::Field;
using Unit = Layer::Unit;

constexpr int kMaxTransferPixels = 512;  // AMD's compiler is seen to move as many.

int Wrapped(int word) { return FloorMod(word, dpu::kBankWords); }

// A step that the field cannot hold leaves an instruction for each pixel.
int PixelsAtOnce(const View& row) {
  static const int most = dpu::LayoutOf(Opcode::kLoad, kJumpRead).max();
  return row.pixel_step >= 1 && row.pixel_step <= most ? kMaxTransferPixels : 1;
}

// `real` counts from the instruction's first byte.
void ZeroEdges(Range real, int step, const dpu::Target& target, Instruction& load) {
  const int channels = load[kChannel];
  load.Set(kJumpRead, step);
  load.Set(kPadStart, std::max(real.begin, 0));
  const int first_cut = std::max(FloorDiv(real.end - channels, step) + 1, 0);
  if (first_cut >= load[kLength]) return;
  load.Set(kPadIdx, load[kLength] - first_cut);
  load.Set(kPadEnd, target.Words(channels) * target.lanes - (real.end - first_cut * step));
}

// Beyond the ranges of the shift fields, every result is saturated or 0 already.
void SetAluMode(const Layer& layer, int words, Instruction& init) {
  init.Set(kExecMode, static_cast<int>(layer.mode));
  if (layer.has_weights()) init.Set(kJumpReadWeights, words);
  if (layer.mode == dpu::AluMode::kAveragePool) init.Set(kMultiFactor, layer.multiplier);
  if (layer.mode == dpu::AluMode::kAveragePool || layer.mode == dpu::AluMode::kMaxPool) {
    init.Set(kShiftCut,
             std::min(dpu::kPoolShift.Encode(std::max(layer.write_shift, -dpu::kMaxPoolLeftShift)),
                      dpu::kMaxShiftCut));
  }
  if (layer.mode != dpu::AluMode::kPrelu) return;
  const auto encode = [](int shift) {
    return dpu::kPreluShift.Encode(std::clamp(shift, -dpu::kMaxElewShift, dpu::kMaxElewShift + 1));
  };
  init.Set(kShiftPreluP, encode(layer.write_shift));
  init.Set(kShiftPreluN, encode(layer.negative_shift));
}

dpu::BankAddress OutputOf(const Stage& stage, const Tile& tile, const Frame& frame, int word) {
  return frame.At(tile.first_row, tile.columns.begin * stage.columns.spread + tile.column_phase,
                  stage.output.word + word);
}

// The words from one output to the next.
int WriteStep(const Stage& stage, const Tile& tile, const Frame& frame, int word) {
  return frame.RunOf(stage.output.word + word).size() *
         (tile.columns.size() > 1 ? stage.columns.spread : 1);
}

}  // namespace

Range Frame::RunOf(int word) const {
  const int planar = store->PlanarWords(pixel_words);
  if (word >= planar) return {planar, pixel_words};
  const int first = word - word % store->plane_words;
  return {first, first + store->plane_words};
}

dpu::BankAddress Frame::At(int row, int column, int word) const {
  const Range run = RunOf(word);
  const int within =
      run.begin * columns.size() + (column - columns.begin) * run.size() + word - run.begin;
  return {ring.group * group_banks + PositionOf(row),
          Wrapped(ring.first_word + SlotOf(LapOf(row)) * ring.slot_words +
                  DepthOf(row) * ring.row_words + within)};
}

void EmitLoad(const DdrRow& row, dpu::BankAddress to, const dpu::Target& target,
              dpu::Program& program) {
  const View& view = row.view;
  const int words = target.Words(view.channels);
  const int most = PixelsAtOnce(view);
  for (int first = 0; first < view.width; first += most) {
    const int length = std::min(most, view.width - first);
    Instruction& load = program.emplace_back(
        Instruction(Opcode::kLoad, {{kBankId, to.bank},
                                    {kBankAddr, Wrapped(to.word + first * words)},
                                    {kJumpRead, length > 1 ? view.pixel_step : view.channels},
                                    {kJumpWrite, words},
                                    {kChannel, view.channels},
                                    {kLength, length},
                                    {kRegId, row.region},
                                    {kDdrAddr, view.At(0, first, 0)}}));
    if (!row.real_bytes) continue;
    const int step = static_cast<int>(view.pixel_step);
    ZeroEdges({row.real_bytes->begin - first * step, row.real_bytes->end - first * step}, step,
              target, load);
  }
}

void EmitSave(const SavedRow& first, const SavedRow* second, int pixel_words, int channels,
              dpu::Save::Mode mode, dpu::Program& program) {
  const View& view = first.to.view;
  const int most = PixelsAtOnce(view);
  for (int pixel = 0; pixel < view.width; pixel += most) {
    const int length = std::min(most, view.width - pixel);
    for (const SavedRow* row : {&first, second}) {
      if (row == nullptr) continue;
      program.push_back(Instruction(
          Opcode::kSave, {{kBankId, row->from.bank},
                          {kBankAddr, Wrapped(row->from.word + pixel * pixel_words)},
                          {kHpId, row == second ? 1 : 0},
                          {kArgmax, mode == dpu::Save::Mode::kCopy ? 0 : static_cast<int>(mode)},
                          {kJumpWrite, length > 1 ? view.pixel_step : view.channels},
                          {kJumpRead, pixel_words},
                          {kChannel, channels},
                          {kLength, length},
                          {kRegId, row->to.region},
                          {kDdrAddr, row->to.view.At(0, pixel, 0)}}));
    }
  }
}

void EmitWindow(const Stage& stage, const Tile& tile, const Parameters& parameters,
                std::span<const Frame> frames, const dpu::Target& target, dpu::Program& program) {
  const Layer& layer = *stage.layer;
  const bool conv = tile.on_conv;
  const Operand& input = stage.inputs[0];
  const Frame& from = frames[input.store];
  const Frame& to = frames[stage.output.store];
  const int first_q = tile.first_row / stage.rows.spread;
  const Range rows = stage.rows.Window({first_q, first_q + tile.rows}, tile.row_phase);
  const Range columns = stage.columns.Window(tile.columns, tile.column_phase);
  const int kernel_h = stage.rows.phase(tile.row_phase).kernel;
  const int kernel_w = stage.columns.phase(tile.column_phase).kernel;
  const int read_step = from.RunOf(input.word + tile.words.begin).size();
  const int words = conv ? read_step : tile.words.size();
  const bool long_row = tile.columns.size() > 1;
  // The phases of a transposed convolution each have their own depth in the banks.
  const int stride_out = to.store->packing / stage.rows.spread;
  const int first_depth = stride_out > 1 ? to.DepthOf(tile.first_row) : 0;

  Instruction init(conv ? Opcode::kConvInit : Opcode::kAluInit,
                   {{kKernelH, kernel_h},
                    {kKernelW, kernel_w},
                    {kStrideH, from.store->packing},
                    {kStrideW, long_row ? stage.columns.stride : 1},
                    {kStrideOffsetIn, from.DepthOf(rows.begin)},
                    {kJumpRead, read_step},
                    {kJumpReadEndl, from.store->packing > 1 ? from.ring.row_words : 1},
                    {kStrideOut, stride_out},
                    {kStrideOffsetOut, first_depth},
                    {kJumpWriteEndl, stride_out > 1 ? to.ring.row_words : 1},
                    {kActType, static_cast<int>(layer.stage.activation)},
                    {kShiftBias, layer.stage.shift_bias},
                    {kShiftCut, layer.stage.shift_cut}});
  // The far pads name the last real index inside the last kernel position.
  Instruction run(conv ? Opcode::kConv : Opcode::kAlu,
                  {{kBankIdIn, from.At(rows.begin, 0).bank},
                   {kPadTop, std::max(-rows.begin, 0)},
                   {kPadLeft, std::max(-columns.begin, 0)},
                   {kPadBottom, kernel_h - 1 - std::max(rows.end - from.store->height, 0)},
                   {kPadRight, kernel_w - 1 - std::max(columns.end - from.store->width, 0)},
                   {kBankIdOut, to.At(tile.first_row, 0).bank}});
  const int lap_rows = from.store->packing * target.group_banks;
  const auto read_from = [&](int word) {
    int lap_row = from.LapOf(rows.begin) * lap_rows - from.store->origin;
    for (const dpu::Field field : {kBankAddrIn, kBankAddrIn1, kBankAddrIn2, kBankAddrIn3}) {
      if (lap_row >= rows.end) break;
      run.Set(field, from.At(lap_row, columns.begin, input.word + word).word);
      lap_row += lap_rows;
    }
  };

  (conv ? init : run).Set(kValidPixelParallel, tile.rows);
  Instruction& extent = conv ? run : init;
  extent.Set(kLength, tile.columns.size() * tile.laps);
  extent.Set(kChannelGroup, words);
  // Channels of an ALU do not mix, and the junk in its spare lanes is never saved.
  if (conv) run.Set(kChannelOffset, words * target.lanes - parameters.depth);
  if (!conv) SetAluMode(layer, words, init);

  for (int block = 0; block < (conv ? tile.words.size() : 1); ++block) {
    const int word = tile.words.begin + block;
    const int write_step = WriteStep(stage, tile, to, word);
    if (block == 0 || write_step != init[kJumpWrite]) {
      init.Set(kJumpWrite, write_step);
      program.push_back(init);
    }
    // A CONV reads all the words of a plane, or without planes those of a pixel.
    if (block == 0 || from.store->planes > 0) read_from(conv ? from.RunOf(word).begin : word);
    run.Set(kBankAddrOut,
            Wrapped(OutputOf(stage, tile, to, word).word - first_depth * to.ring.row_words));
    run.Set(kBankAddrWeights, Wrapped(parameters.weights_word + block * parameters.weights_step));
    run.Set(kBankAddrBias, Wrapped(parameters.bias_word + block));
    program.push_back(run);
  }
}

// For one row of outputs, the real rows under the kernel are a little map in each bank. Together
// they look like one map whose windows do not overlap.
void EmitParcels(const Stage& stage, const Tile& tile, const Parameters& parameters,
                 std::span<const Frame> frames, const dpu::Target& target, dpu::Program& program) {
  const Layer& layer = *stage.layer;
  const int banks = target.group_banks;
  const ParcelBand& band = stage.parcels->bands[tile.first_row / banks];
  const int kernel_w = layer.columns.phase(0).kernel;
  Stage plain = stage;
  plain.columns = {.stride = layer.columns.stride, .phases = {{{kernel_w, band.columns.pad}}}};
  Tile part = tile;
  part.first_row %= banks;
  part.columns = {0, band.columns.outputs};
  std::vector<Frame> maps(frames.begin(), frames.end());
  const auto show = [&](int index, const Store& map, int first_row) {
    const Frame& frame = frames[index];
    const int row_words = map.width * frame.pixel_words;
    const int first_word = frame.At(tile.first_row, first_row * map.width).word;
    maps[index] = {
        &map, {frame.ring.group, first_word, 1, row_words}, 0, {0, map.width}, frame.pixel_words,
        banks};
  };
  for (int row = 0; row < band.rows.outputs; ++row) {
    const Range taps = band.RealTaps(layer.rows, row);
    plain.rows = {.stride = taps.size(), .phases = {{{taps.size(), 0}}}};
    const Store from = {banks * taps.size(), band.columns.inputs, 0, taps.size()};
    const Store to = {banks, band.columns.outputs, 0};
    show(stage.inputs[0].store, from, row * layer.rows.stride - band.rows.pad + taps.begin);
    show(stage.output.store, to, row);
    Parameters kept = parameters;
    kept.weights_word += taps.begin * parameters.weights_step / layer.rows.phase(0).kernel;
    EmitWindow(plain, part, kept, maps, target, program);
  }
}

void EmitElementwise(const Stage& stage, const Tile& tile, std::span<const Frame> frames,
                     dpu::Program& program) {
  const Layer& layer = *stage.layer;
  const Frame& to = frames[stage.output.store];
  const bool long_row = tile.columns.size() > 1;
  for (int id = 0; const Operand& input : stage.inputs) {
    const Frame& from = frames[input.store];
    const dpu::BankAddress start =
        from.At(tile.first_row / stage.rows.spread * stage.rows.stride,
                tile.columns.begin * stage.columns.stride, input.word + tile.words.begin);
    program.push_back(Instruction(
        Opcode::kElewInit,
        {{kId, id},
         {kBankIdIn, start.bank},
         {kBankAddrIn, start.word},
         {kJumpBank, tile.rows > 1 ? ElewBankStep(stage.rows, *from.store, *to.store) : 1},
         {kJumpRead, from.pixel_words * (long_row ? stage.columns.stride : 1)},
         {kShiftRead, std::min(layer.read_shifts[id], dpu::kMaxElewShift)}}));
    ++id;
  }
  const dpu::BankAddress output = OutputOf(stage, tile, to, tile.words.begin);
  const int shift = std::clamp(layer.write_shift, -dpu::kMaxElewShift, dpu::kMaxElewShift);
  program.push_back(
      Instruction(Opcode::kElew, {{kNum, std::ssize(stage.inputs)},
                                  {kElewType, layer.multiply ? 1 : 0},
                                  {kActType, static_cast<int>(layer.stage.activation)},
                                  {kValidPixelParallel, tile.rows},
                                  {kLength, tile.columns.size()},
                                  {kChannelGroup, tile.words.size()},
                                  {kBankIdOut, output.bank},
                                  {kBankAddrOut, output.word},
                                  {kJumpWrite, WriteStep(stage, tile, to, tile.words.begin)},
                                  {kShiftWrite, dpu::kElewShift.Encode(shift)}}));
}

void EmitCopy(dpu::BankAddress from, dpu::BankAddress to, const RowCopy& copy,
              dpu::Program& program) {
  program.push_back(Instruction(Opcode::kElewInit, {{kBankIdIn, from.bank},
                                                    {kBankAddrIn, Wrapped(from.word)},
                                                    {kJumpBank, 1},
                                                    {kJumpRead, copy.read_step}}));
  const int shift = copy.clears ? dpu::kMaxElewShift : 0;
  program.push_back(Instruction(Opcode::kElew, {{kNum, 1},
                                                {kValidPixelParallel, copy.rows},
                                                {kLength, copy.length},
                                                {kChannelGroup, copy.words},
                                                {kBankIdOut, to.bank},
                                                {kBankAddrOut, Wrapped(to.word)},
                                                {kJumpWrite, copy.write_step},
                                                {kShiftWrite, dpu::kElewShift.Encode(shift)}}));
}

}  // namespace dpuforge::compiler
