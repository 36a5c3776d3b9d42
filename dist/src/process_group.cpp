#include "lockstep/dist/process_group.h"

#include <algorithm>
#include <string_view>

#include "lockstep/internal/check.h"

namespace lockstep::dist {

using Kind = Operation::Kind;
using lockstep::internal::require;

namespace {

void require_dense(std::string_view op, const Tensor& tensor) {
  require(tensor.defined(), "{}: the tensor is undefined", op);
  require(tensor.is_dense(), "{}: the tensor {} has gaps in memory; call contiguous() first", op,
          tensor.shape());
}

void require_rank(std::string_view op, int rank, int size) {
  require(0 <= rank && rank < size, "{}: there is no rank {} in a group of {}", op, rank, size);
}

std::string_view suffix_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::average: return ", average";
    case ReduceOp::max: return ", max";
    case ReduceOp::min: return ", min";
    case ReduceOp::sum: break;
  }
  return "";
}

}  // namespace

std::string to_string(const Operation& operation) {
  const std::string tensor =
      fmt::format("{}{}", operation.tensor.dtype(), operation.tensor.shape());
  switch (operation.kind) {
    case Kind::all_reduce:
      return fmt::format("all_reduce({}{}{})", tensor, suffix_of(operation.reduce_op),
                         operation.virtual_ranks
                             ? fmt::format(", over {} virtual ranks", *operation.virtual_ranks)
                             : "");
    case Kind::broadcast: return fmt::format("broadcast({}, from rank {})", tensor, operation.peer);
    case Kind::all_gather: return fmt::format("all_gather({})", tensor);
    case Kind::send: return fmt::format("send({}, to rank {})", tensor, operation.peer);
    case Kind::receive: return fmt::format("receive({}, from rank {})", tensor, operation.peer);
    case Kind::barrier: break;
  }
  return "barrier()";
}

Work ProcessGroup::all_reduce(Tensor tensor, ReduceOp op) {
  require_dense("all_reduce", tensor);
  require(op != ReduceOp::average || is_floating(tensor.dtype()),
          "all_reduce: an average needs a floating-point tensor, but got {}", tensor.dtype());
  return start({.kind = Kind::all_reduce, .tensor = std::move(tensor), .reduce_op = op});
}

Work ProcessGroup::broadcast(Tensor tensor, int root) {
  require_dense("broadcast", tensor);
  require_rank("broadcast", root, size());
  return start({.kind = Kind::broadcast, .tensor = std::move(tensor), .peer = root});
}

Work ProcessGroup::all_gather(Tensor gathered, Tensor tensor) {
  require(tensor.defined() && tensor.is_contiguous() && gathered.is_contiguous(),
          "all_gather: both tensors must be contiguous");
  Shape expected = tensor.shape();
  expected.insert(0, size());
  require(gathered.shape() == expected && gathered.dtype() == tensor.dtype(),
          "all_gather: expected a result of {}{}, but got {}{}", tensor.dtype(), expected,
          gathered.dtype(), gathered.shape());
  require(gathered.device() == tensor.device(),
          "all_gather: expected tensors on one device, but got {} and {}", gathered.device(),
          tensor.device());
  return start(
      {.kind = Kind::all_gather, .tensor = std::move(tensor), .gathered = std::move(gathered)});
}

Work ProcessGroup::barrier() {
  return start({.kind = Kind::barrier});
}

Work ProcessGroup::send(Tensor tensor, int to) {
  require_dense("send", tensor);
  require_rank("send", to, size());
  require(to != rank(), "send: rank {} cannot send to itself", to);
  return start({.kind = Kind::send, .tensor = std::move(tensor), .peer = to});
}

Work ProcessGroup::receive(Tensor tensor, int from) {
  require_dense("receive", tensor);
  require_rank("receive", from, size());
  require(from != rank(), "receive: rank {} cannot receive from itself", from);
  return start({.kind = Kind::receive, .tensor = std::move(tensor), .peer = from});
}

std::vector<std::string> all_gather_strings(ProcessGroup& group, const std::string& bytes) {
  const Tensor all_lengths = Tensor::empty({group.size()}, {.dtype = DType::int64});
  group.all_gather(all_lengths, Tensor::full({}, bytes.size(), {.dtype = DType::int64})).wait();
  const std::vector<int64_t> lengths = all_lengths.to_vector<int64_t>();

  const int64_t longest = std::ranges::max(lengths);
  Tensor padded = Tensor::zeros({longest}, {.dtype = DType::uint8});
  std::ranges::copy(bytes, padded.mutable_data<uint8_t>());
  const Tensor all_padded = Tensor::empty({group.size(), longest}, {.dtype = DType::uint8});
  group.all_gather(all_padded, padded).wait();

  std::vector<std::string> strings;
  for (const auto* first = all_padded.data<uint8_t>(); const int64_t length : lengths) {
    strings.emplace_back(first, first + length);
    first += longest;
  }
  return strings;
}

}  // namespace lockstep::dist
