// Loads an xmodel with AMD's libxir, infers every shape again, and prints the ops for which the
// file says otherwise. Exits with 1 if there are any.
#include <iostream>
#include <xir/graph/graph.hpp>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto graph = xir::Graph::deserialize(argv[1]);
  int differences = 0;
  for (xir::Op* op : graph->topological_sort()) {
    const auto stored = op->get_output_tensor()->get_shape();
    op->shape_infer();
    if (op->get_output_tensor()->get_shape() == stored) continue;
    std::cout << "libxir infers another shape for " << op->get_type() << ' ' << op->get_name()
              << '\n';
    ++differences;
  }
  graph->get_root_subgraph()->children_topological_sort();  // Aborts on a cycle.
  std::cout << "checked " << graph->get_op_num() << " ops\n";
  return differences == 0 ? 0 : 1;
}
