// One rank of a job in which something goes wrong: faulty_rank URL TIMEOUT [DEED]
//
// Each rank all-reduces once, does its deed, and all-reduces again.

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>

#include "lockstep/dist/init.h"

namespace {

using lockstep::DType;
using lockstep::Tensor;
namespace dist = lockstep::dist;

void say_error(const std::string& cause) {
  std::fputs(("error: " + cause + "\n").c_str(), stderr);
}

void run(const std::string& url, double timeout, const std::string& deed) {
  dist::InitOptions options{.url = url, .timeout = std::chrono::duration<double>(timeout)};
  if (deed == "compute") {
    options.on_failure = [](const std::string& cause) {
      say_error(cause);
      std::_Exit(1);
    };
  }
  const auto group = dist::init_process_group(options);
  const Tensor values = Tensor::ones({2560});
  group->all_reduce(values).wait();
  // Nobody is still in the all-reduce when a rank has passed this.
  group->barrier().wait();
  if (deed == "leave") return;

  const std::map<std::string, std::function<void()>> deeds = {
      {"", [] {}},
      {"die", [] { std::raise(SIGKILL); }},
      {"freeze", [] { std::raise(SIGSTOP); }},
      {"compute", [] { std::this_thread::sleep_for(std::chrono::minutes(5)); }},
      {"throw", [] { throw lockstep::InputError("a bad picture"); }},
      {"barrier", [&] { group->barrier().wait(); }},
      {"larger", [&] { group->all_reduce(Tensor::ones({100000})).wait(); }},
      {"empty", [&] { group->all_reduce(Tensor::ones({0})).wait(); }},
      {"int64", [&] { group->all_reduce(Tensor::ones({2560}, {DType::int64})).wait(); }},
      {"max", [&] { group->all_reduce(values, dist::ReduceOp::max).wait(); }},
      {"root 0", [&] { group->broadcast(values, 0).wait(); }},
      {"root 1", [&] { group->broadcast(values, 1).wait(); }},
  };
  deeds.at(deed)();
  std::puts("did the deed");
  group->all_reduce(values).wait();
  std::printf("local rank %d, sum %g\n", group->membership().local_rank, values.to_vector()[0]);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argv[1], std::stod(argv[2]), argc > 3 ? argv[3] : "");
    return 0;
  } catch (const lockstep::InputError& error) {
    say_error(error.what());
    return 2;
  } catch (const std::exception& error) {
    say_error(error.what());
    return 1;
  }
}
