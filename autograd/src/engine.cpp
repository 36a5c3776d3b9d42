#include <algorithm>
#include <queue>
#include <unordered_map>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/tensor/ops.h"

#include "grad_queue.h"
#include "graph.h"

namespace lockstep::autograd {

using internal::Edge;
using internal::Node;
using lockstep::internal::require;

namespace {

/// Undoes broadcasting and type promotion.
Tensor fit_to_input(Tensor grad, const Node& node, size_t input) {
  const Edge& edge = node.inputs[input];
  const int added = grad.ndim() - edge.shape.size();
  bool fits = added >= 0;
  Dims broadcast;
  for (int dim = 0; fits && dim < grad.ndim(); ++dim) {
    const int64_t size = dim < added ? 1 : edge.shape[dim - added];
    if (size != grad.shape()[dim]) broadcast.push_back(dim);
    fits = size == grad.shape()[dim] || size == 1;
  }
  require(fits, "{} backward: the gradient of input {} has shape {}, but the input has {}",
          node.name, input, grad.shape(), edge.shape);
  if (!broadcast.empty()) grad = sum(grad, broadcast, true);
  if (added > 0) grad = grad.reshape(edge.shape);
  // A GPU widens a parameter's gradient as it writes it to the leaf.
  const bool widens_later = edge.node->leaf && edge.dtype == DType::float32 &&
                            is_floating(grad.dtype()) && grad.device() != Device::cpu();
  return widens_later ? grad : grad.to(edge.dtype);
}

/// Reuses the memory of a term that nobody else can see.
Tensor add_gradients(Tensor a, Tensor b) {
  const auto is_spare = [](const Tensor& tensor) {
    return lockstep::internal::TensorAccess::is_sole_owner(tensor) && tensor.is_dense();
  };
  if (is_spare(a)) return a += b;
  if (is_spare(b)) return b += a;
  return a + b;
}

/// One run of backward(). A node runs when every user of its result has run.
class Pass {
 public:
  explicit Pass(bool retain_graph)
      : retain_graph_(retain_graph), outer_(std::exchange(current, this)) {}
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  /// A pass that fails keeps the gradients that it had finished.
  ~Pass() {
    current = outer_;
    try {
      flush();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first failure is on its way.
    }
  }

  void run(Node& root, const Tensor& grad) {
    if (outer_ != nullptr) outer_->flush();
    count_users(root);
    order_terms(root);
    waiting_[&root].grad = grad;
    ready_.push(&root);
    while (!ready_.empty()) {
      Node& node = *ready_.top();
      ready_.pop();
      const Waiting arrived = std::move(waiting_.extract(&node).mapped());
      if (node.leaf) {
        reached_.push_back(&node);
        reach_leaf(*node.leaf, arrived.grad);
      } else {
        pass_on(node, differentiate(node, arrived));
      }
    }
    flush();
    for (; !callbacks_.empty(); callbacks_.pop()) callbacks_.front()();
  }

  void add_callback(std::function<void()> callback) { callbacks_.push(std::move(callback)); }

  void flush() { queue_.flush(); }

  bool is_exhausted() const { return waiting_.empty(); }

  bool will_run(Node* node) const {
    for (const Pass* pass = this; pass != nullptr; pass = pass->outer_) {
      if (pass->waiting_.contains(node)) return true;
    }
    return false;
  }

  bool has_reached(const Node* leaf) const { return std::ranges::count(reached_, leaf) > 0; }

  static inline thread_local Pass* current = nullptr;

 private:
  /// What one user contributes to a node's gradient.
  struct Term {
    const Edge* edge;
    Tensor grad{};
    bool has_arrived = false;
  };

  struct Waiting {
    /// A term that comes early is kept until its turn. An undefined one counts as zero.
    void receive(Tensor term, const Edge& edge) {
      *std::ranges::find(terms.begin() + added, terms.end(), &edge, &Term::edge) = {
          &edge, std::move(term), true};
      for (; added < users && terms[added].has_arrived; ++added) {
        if (terms[added].grad.defined()) add(std::exchange(terms[added].grad, {}), edge);
      }
    }

    /// In the type of the node's result.
    void add(Tensor term, const Edge& edge) {
      if (!grad.defined()) {
        grad = std::move(term);
        return;
      }
      if (edge.node->backward_of_sum) std::swap(term, addend);
      if (!term.defined()) return;
      grad = grad.to(edge.dtype);
      term = term.to(edge.dtype);
      grad = add_gradients(std::move(grad), std::move(term));
    }

    int users = 0;
    std::vector<Term> terms;  ///< One for each user, in the order of the sum.
    int added = 0;
    Tensor grad;
    Tensor addend;  ///< The latest term, if the node adds that itself.
  };

  /// Leaves go first, so that their hooks can start work early. Then the newest operation goes,
  /// which retraces the forward pass.
  struct RunsLater {
    bool operator()(const Node* a, const Node* b) const {
      return std::pair(a->leaf != nullptr, a->serial) < std::pair(b->leaf != nullptr, b->serial);
    }
  };

  void count_users(Node& root) {
    std::vector<Node*> unvisited = {&root};
    while (!unvisited.empty()) {
      const Node& node = *unvisited.back();
      unvisited.pop_back();
      require(node.leaf || node.backward,
              "{} backward: an earlier backward pass freed this graph; to go through it a second "
              "time, set retain_graph in the first",
              node.name);
      for (const Edge& edge : node.inputs) {
        if (edge.node && waiting_[edge.node.get()].users++ == 0)
          unvisited.push_back(edge.node.get());
      }
    }
  }

  /// The graph's shape fixes the order of each sum. The order of the forward pass cannot: in
  /// f(x) + g(x), the compiler chooses which call comes first. If it goes from left to right, the
  /// terms mostly arrive in their turn.
  void order_terms(const Node& root) {
    std::vector<const Node*> unvisited = {&root};
    while (!unvisited.empty()) {
      const Node& node = *unvisited.back();
      unvisited.pop_back();
      for (const Edge& edge : node.inputs) {
        if (!edge.node) continue;
        Waiting& waiting = waiting_[edge.node.get()];
        waiting.terms.push_back({&edge});
        if (std::ssize(waiting.terms) == waiting.users) unvisited.push_back(edge.node.get());
      }
    }
  }

  void reach_leaf(internal::Leaf& leaf, const Tensor& grad) {
    if (!grad.defined()) return;
    queue_.accumulate(leaf, grad);
    const auto hooks = leaf.hooks;  // A hook may add others.
    for (const auto& [function, reads_grads] : hooks) {
      const auto hook = function.lock();
      if (!hook) continue;
      if (reads_grads) flush();
      (*hook)();
    }
  }

  Gradients differentiate(Node& node, const Waiting& arrived) const {
    const Context context(node, arrived.grad);
    Gradients grads;
    if (arrived.addend.defined()) {
      grads = node.backward_of_sum(context, arrived.addend);
    } else {
      grads = arrived.grad.defined() ? node.backward(context) : Gradients(node.inputs.size());
    }
    require(grads.size() == node.inputs.size(), "{} backward: returned {} gradients for {} inputs",
            node.name, grads.size(), node.inputs.size());
    if (!retain_graph_) {
      node.saved.clear();
      node.backward = nullptr;
      node.backward_of_sum = nullptr;
    }
    return grads;
  }

  void pass_on(const Node& node, Gradients grads) {
    for (size_t i = 0; i < grads.size(); ++i) {
      Node* input = node.inputs[i].node.get();
      if (input == nullptr) continue;
      Waiting& waiting = waiting_[input];
      if (grads[i].defined()) grads[i] = fit_to_input(std::move(grads[i]), node, i);
      waiting.receive(std::move(grads[i]), node.inputs[i]);
      if (waiting.added == waiting.users) ready_.push(input);
    }
  }

  bool retain_graph_;
  std::vector<const Node*> reached_;
  Pass* outer_;
  NoGrad no_grad_;
  internal::GradQueue queue_;
  std::unordered_map<Node*, Waiting> waiting_;
  std::priority_queue<Node*, std::vector<Node*>, RunsLater> ready_;
  std::queue<std::function<void()>> callbacks_;
};

}  // namespace

void internal::run_backward(const std::shared_ptr<Node>& root, const Tensor& grad,
                            bool retain_graph) {
  Pass(retain_graph).run(*root, grad);
}

bool internal::is_pass_exhausted() {
  return Pass::current != nullptr && Pass::current->is_exhausted();
}

bool internal::is_pending(const Variable& leaf) {
  return Pass::current != nullptr &&
         Pass::current->will_run(VariableAccess::state(leaf).node.get());
}

bool internal::is_only_in_other_graphs(const Variable& leaf) {
  const std::shared_ptr<Node>& node = VariableAccess::state(leaf).node;
  return node.use_count() > 1 && !is_pending(leaf) && !Pass::current->has_reached(node.get());
}

void internal::flush_queued_grads() {
  if (Pass::current != nullptr) Pass::current->flush();
}

void after_backward(std::function<void()> callback) {
  require(Pass::current != nullptr, "after_backward: no backward pass is running on this thread");
  Pass::current->add_callback(std::move(callback));
}

}  // namespace lockstep::autograd
