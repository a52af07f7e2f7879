// Usage: vart_oracle MODEL FOLDER
// Runs each DPU subgraph with AMD's own runtime, as its users' programs do. Tensor i of subgraph s
// is read from FOLDER/s.in.i, or written to FOLDER/s.out.i; s counts the subgraphs in the order of
// their names, and i the tensors in the order of theirs. Prints the tensors' names.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <vart/runner.hpp>
#include <xir/graph/graph.hpp>

namespace {

class HostBuffer final : public vart::TensorBuffer {
 public:
  explicit HostBuffer(const xir::Tensor* tensor)
      : TensorBuffer(tensor), bytes(tensor->get_data_size(), '\0') {}

  // VART asks only for the start of a sample, and there is one.
  std::pair<uint64_t, size_t> data(const std::vector<int32_t> /*index*/) override {
    return {reinterpret_cast<uint64_t>(bytes.data()), bytes.size()};
  }

  std::string bytes;
};

struct Buffers {
  explicit Buffers(std::vector<const xir::Tensor*> tensors) {
    std::ranges::sort(tensors, {}, &xir::Tensor::get_name);
    for (const xir::Tensor* tensor : tensors) {
      pointers.push_back(owned.emplace_back(std::make_unique<HostBuffer>(tensor)).get());
      std::cout << tensor->get_name() << '\n';
    }
  }

  std::vector<std::unique_ptr<HostBuffer>> owned;
  std::vector<vart::TensorBuffer*> pointers;
};

bool Run(const xir::Subgraph* subgraph, const std::string& stem) {
  const auto runner = vart::Runner::create_runner(subgraph, "run");
  const Buffers inputs(runner->get_input_tensors());
  const Buffers outputs(runner->get_output_tensors());
  for (int i = 0; const auto& input : inputs.owned) {
    std::ifstream file(stem + ".in." + std::to_string(i++), std::ios::binary);
    if (!file.read(input->bytes.data(), std::ssize(input->bytes))) return false;
  }
  const auto [job, status] = runner->execute_async(inputs.pointers, outputs.pointers);
  if (status != 0 || runner->wait(static_cast<int>(job), -1) != 0) return false;
  for (int i = 0; const auto& output : outputs.owned)
    std::ofstream(stem + ".out." + std::to_string(i++), std::ios::binary) << output->bytes;
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const auto graph = xir::Graph::deserialize(argv[1]);
  std::map<std::string, const xir::Subgraph*> on_dpu;
  for (const xir::Subgraph* child : graph->get_root_subgraph()->children_topological_sort()) {
    if (child->get_attr<std::string>("device") == "DPU") on_dpu[child->get_name()] = child;
  }
  for (int index = 0; const auto& entry : on_dpu) {
    if (!Run(entry.second, std::string(argv[2]) + "/" + std::to_string(index++))) return 1;
  }
  return 0;
} catch (const std::exception&) {
  return 1;
}
