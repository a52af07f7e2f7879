// The part of a recurrent layer that must go step by step. The input's share of the gates is a
// dense layer before it, which the DPU can take.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "op_registry/numeric/gemm.h"
#include "op_registry/ops/families.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// The inputs are the gates [steps][batch][gates * hidden], the recurrent weights and bias, the
// first state [batch][state], and for an LSTM optionally a projection [width][hidden]. Gates are in
// PyTorch's order. An LSTM's state is its output followed by its cell.
class Recurrence {
 public:
  explicit Recurrence(const xir::Op& op)
      : cell_(CellOf(op.attr<std::string>("cell"))), cell_limit_(op.attr("cell_limit", INFINITY)) {
    RequireType(op, xir::kFloat32);
    const xir::Shape& gates = op.input().shape();
    if (gates.size() != 3) throw Error("its input must be [steps, batch, gates]");
    steps_ = gates[0];
    batch_ = gates[1];
    gates_ = gates[2];
    const int count = cell_ == Cell::kLstm                                   ? 4
                      : cell_ == Cell::kGru || cell_ == Cell::kGruResetFirst ? 3
                                                                             : 1;
    hidden_ = gates_ / count;
    projects_ = op.inputs().size() == 5;
    width_ = projects_ ? op.input(4).shape()[0] : hidden_;
    state_ = width_ + (cell_ == Cell::kLstm ? hidden_ : 0);
    if (gates_ % count != 0 || op.input(1).shape() != xir::Shape{gates_, width_} ||
        op.input(2).shape() != xir::Shape{gates_} ||
        op.input(3).shape() != xir::Shape{batch_, state_} ||
        (projects_ &&
         (cell_ != Cell::kLstm || op.input(4).shape() != xir::Shape{width_, hidden_}))) {
      throw Error("its weights or state do not fit gates of shape {}", ListText(gates));
    }
  }

  [[nodiscard]] xir::Shape shape() const { return {steps_, batch_, state_}; }

  // A product with one row reads each weight once.
  [[nodiscard]] Work work() const {
    const double gates = 1.0 * steps_ * batch_ * gates_;
    return Work({{Effort::kVectorStep, gates * width_}, {Effort::kLibraryCall, gates}});
  }

  void operator()(const Call& call) const {
    thread_local std::vector<float> scratch;
    scratch.resize(int64_t{gates_} + hidden_);
    for (int64_t row = 0; row < int64_t{steps_} * batch_; ++row) {
      float* next = call.Out<float>() + row * state_;
      const float* last =
          row < batch_ ? call.In<float>(3) + row * state_ : next - int64_t{batch_} * state_;
      Step(call, call.In<float>() + row * gates_, last, next, scratch.data());
    }
  }

 private:
  enum class Cell : uint8_t { kLstm, kGru, kGruResetFirst, kTanh, kRelu };

  static Cell CellOf(const std::string& name) {
    const xir::Strings names = {"LSTM", "GRU", "GRU_RESET_FIRST", "TANH", "RELU"};
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) throw Error("cell cannot be '{}'", name);
    return static_cast<Cell>(found - names.begin());
  }

  // The state's share of the gates from `first` on.
  void Recur(const Call& call, const float* state, int first, float* shares) const {
    const int count = gates_ - first;
    Gemm(1, count, width_, {state, width_},
         {call.In<float>(1) + int64_t{first} * width_, width_, true}, shares + first, count);
    for (int i = first; i < gates_; ++i) shares[i] += call.In<float>(2)[i];
  }

  void Step(const Call& call, const float* x, const float* last, float* next, float* shares) const {
    const int h = hidden_;
    float* spare = shares + gates_;
    const auto gate = [&](int index, int i) { return x[index * h + i] + shares[index * h + i]; };
    Recur(call, last, 0, shares);
    if (cell_ == Cell::kLstm) {
      for (int i = 0; i < h; ++i) {
        const float cell =
            Sigmoid(gate(1, i)) * last[width_ + i] + Sigmoid(gate(0, i)) * std::tanh(gate(2, i));
        next[width_ + i] = std::min(std::max(cell, -cell_limit_), cell_limit_);
        (projects_ ? spare : next)[i] = Sigmoid(gate(3, i)) * std::tanh(next[width_ + i]);
      }
      if (projects_) Gemm(1, width_, h, {spare, h}, {call.In<float>(4), h, true}, next, width_);
    } else if (cell_ == Cell::kGru || cell_ == Cell::kGruResetFirst) {
      for (int i = 0; i < h; ++i) {
        const float reset = Sigmoid(gate(0, i));
        spare[i] = reset * last[i];
        shares[2 * h + i] *= reset;
      }
      if (cell_ == Cell::kGruResetFirst) Recur(call, spare, 2 * h, shares);
      for (int i = 0; i < h; ++i)
        next[i] = std::lerp(std::tanh(gate(2, i)), last[i], Sigmoid(gate(1, i)));
    } else {
      for (int i = 0; i < h; ++i)
        next[i] = cell_ == Cell::kTanh ? std::tanh(gate(0, i)) : std::max(gate(0, i), 0.0F);
    }
  }

  Cell cell_;
  float cell_limit_;
  int steps_ = 0;
  int batch_ = 0;
  int gates_ = 0;
  int hidden_ = 0;
  int width_ = 0;
  int state_ = 0;
  bool projects_ = false;
};

}  // namespace

std::vector<OpDef> Recurrent() {
  return {
      {.type = "recurrence",
       .doc = "The state of an LSTM, GRU or plain recurrent `cell` after each step.",
       .args = {{.min = 4, .max = 5}},
       .infer = [](const xir::Op& op) { return TensorType{Recurrence(op).shape(), xir::kFloat32}; },
       .prepare = [](const xir::Op& op) -> Kernel { return Recurrence(op); },
       .work = [](const xir::Op& op) { return Recurrence(op).work(); }}};
}

}  // namespace dpuforge::ops
