// Prints a model through graph.hpp. Readers and models are temporaries wherever they can be.
#include <onnxsize.hpp>
#include <onnxsize/graph.hpp>

#include <iostream>

using onnxsize::GraphReader;
using onnxsize::Model;
using onnxsize::Part;

int main(int, char **argv)
try {
    for (const auto &node : GraphReader(Model::from_file(argv[1])).graph().nodes()) {
        std::cout << node.op_type();
        for (const auto &input : node.inputs())
            std::cout << ' ' << input.name();
        if (const auto alpha = node.attributes().find("alpha"))
            std::cout << " alpha=" << alpha->real();
        for (const auto &attribute : node.attributes())
            for (const int64_t number : attribute.ints())
                std::cout << ' ' << attribute.name() << '=' << number;
        std::cout << '\n';
    }

    const Model model = Model::from_file(argv[1]);
    const GraphReader reader(model);
    const Part graph = reader.graph();
    for (const auto &input : graph.inputs()) {
        std::cout << input.name() << ':';
        for (const auto &dim : input.dims())
            dim.integer() < 0 ? std::cout << ' ' << dim.name() : std::cout << ' ' << dim.integer();
        std::cout << '\n';
    }
    for (const auto &opset : reader.model().opsets())
        std::cout << "opset " << opset.version() << '\n';
    const auto bias = model.map(graph.tensors().find("fc.bias").value().index(), 0);
    std::cout << "fc.bias begins with " << *static_cast<const float *>(bias.data) << '\n';

    const auto nodes = graph.nodes();
    const std::vector<Part> kept(nodes.begin(), nodes.end());
    std::ptrdiff_t pairs = 0;
    for (auto node = nodes.begin(); node != nodes.end(); node++)
        pairs += std::distance(nodes.begin(), nodes.end());
    std::cout << kept.size() << " nodes, " << pairs << " pairs\n";
    return kept.front().nodes().begin() == nodes.end() ? 1 : 2;
} catch (const onnxsize::Error &error) {
    std::cout << error.what() << '\n';
}
