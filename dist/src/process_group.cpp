#include "lockstep/dist/process_group.h"

#include <algorithm>
#include <string_view>

#include "lockstep/internal/check.h"

#include "group_state.h"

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

void require_floating_average(std::string_view op, const Tensor& tensor, ReduceOp reduce_op) {
  require(reduce_op != ReduceOp::average || is_floating(tensor.dtype()),
          "{}: an average needs a floating-point tensor, but got {}", op, tensor.dtype());
}

/// `rows`, which the message calls `role`, must have a row like `row` for each rank.
void require_row_for_each(std::string_view op, std::string_view role, const Tensor& rows,
                          const Tensor& row, int size) {
  require(row.defined() && rows.defined() && row.is_contiguous() && rows.is_contiguous(),
          "{}: both tensors must be contiguous", op);
  Shape expected = row.shape();
  expected.insert(0, size);
  require(rows.shape() == expected && rows.dtype() == row.dtype(),
          "{}: expected {} of {}{}, but got {}{}", op, role, row.dtype(), expected, rows.dtype(),
          rows.shape());
  require(rows.device() == row.device(), "{}: expected tensors on one device, but got {} and {}",
          op, rows.device(), row.device());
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
    case Kind::reduce_scatter:
      return fmt::format("reduce_scatter({}{})", tensor, suffix_of(operation.reduce_op));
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
  require_floating_average("all_reduce", tensor, op);
  return start({.kind = Kind::all_reduce, .tensor = std::move(tensor), .reduce_op = op});
}

Work ProcessGroup::reduce_scatter(Tensor result, const Tensor& tensor, ReduceOp op) {
  require_row_for_each("reduce_scatter", "an input", tensor, result, size());
  require_floating_average("reduce_scatter", tensor, op);
  return start({.kind = Kind::reduce_scatter,
                .tensor = tensor.clone(),
                .gathered = std::move(result),
                .reduce_op = op});
}

Work ProcessGroup::broadcast(Tensor tensor, int root) {
  require_dense("broadcast", tensor);
  require_rank("broadcast", root, size());
  return start({.kind = Kind::broadcast, .tensor = std::move(tensor), .peer = root});
}

Work ProcessGroup::all_gather(Tensor gathered, Tensor tensor) {
  require_row_for_each("all_gather", "a result", gathered, tensor, size());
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

int64_t ProcessGroup::bytes_sent() const {
  return membership_.state ? static_cast<int64_t>(membership_.state->bytes_sent) : 0;
}

std::vector<std::string> all_gather_strings(ProcessGroup& group, const std::string& bytes) {
  const Tensor all_lengths = Tensor::empty({group.size()}, {.dtype = DType::int64});
  group.all_gather(all_lengths, Tensor::full({}, bytes.size(), {.dtype = DType::int64})).wait();
  const std::vector<int64_t> lengths = all_lengths.to_vector<int64_t>();

  const int64_t longest = std::ranges::max(lengths);
  if (longest == 0) return std::vector<std::string>(group.size());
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
