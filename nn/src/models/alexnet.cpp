#include "lockstep/nn/models.h"

namespace lockstep::nn {

Sequential alexnet(const AlexnetOptions& options, Rng& rng) {
  const Pool2dOptions overlapping{.kernel = 3, .stride = 2};
  Sequential net;
  net.append("features",
             Sequential{Conv2d({.in = 3, .out = 64, .kernel = 11, .stride = 4, .padding = 2}, rng),
                        Relu(), MaxPool2d(overlapping),
                        Conv2d({.in = 64, .out = 192, .kernel = 5, .padding = 2}, rng), Relu(),
                        MaxPool2d(overlapping),
                        Conv2d({.in = 192, .out = 384, .kernel = 3, .padding = 1}, rng), Relu(),
                        Conv2d({.in = 384, .out = 256, .kernel = 3, .padding = 1}, rng), Relu(),
                        Conv2d({.in = 256, .out = 256, .kernel = 3, .padding = 1}, rng), Relu(),
                        MaxPool2d(overlapping)});
  net.append("avgpool", AdaptiveAvgPool2d(6));
  net.append("flatten", Flatten());
  net.append(
      "classifier",
      Sequential{Dropout(options.dropout, rng), Linear({.in = 9216, .out = 4096}, rng), Relu(),
                 Dropout(options.dropout, rng), Linear({.in = 4096, .out = 4096}, rng), Relu(),
                 Linear({.in = 4096, .out = options.classes}, rng)});
  return net;
}

}  // namespace lockstep::nn
