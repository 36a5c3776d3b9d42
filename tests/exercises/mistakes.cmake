# The usual mistakes, and what the grader must say of each. CMakeLists.txt defines mistake().

set(exercise 01_sampler)
mistake(shuffles_by_rank ".fork(epoch)" ".fork(epoch).fork(options_.rank)"
        "No rank reads sample [0-9]+, while sample [0-9]+ is read by the ranks .0, 1." "not on the rank")
mistake(forgets_the_epoch ".fork(epoch)" ""
        "Rank 0 reads .* the same in epoch 1" "the epoch is not used")
mistake(does_not_pad "(count_ + options_.world_size - 1)" "(count_ - options_.rank + options_.world_size - 1)"
        "Rank 1 reads 3 samples, but should read 4" "not filled up")
mistake(wraps_only_once "position % count_" "position < count_ ? position : position - count_"
        "2 samples and 5 ranks.*Rank 4 crashed" "an index out of range")
mistake(only_rotates "std::swap(order[last], order[rng.below(last + 1)]);"
        "std::rotate(order.begin(), order.begin() + rng.below(count), order.end());" "#include <numeric>" "#include <algorithm>\n#include <numeric>"
        "Rank 0 reads" "not shuffled")
mistake(takes_blocks "turn * options_.world_size + options_.rank" "options_.rank * size() + turn"
        "Rank 1's element 0 is sample" "like cards")

set(exercise 02_averaging)
mistake(only_the_root_broadcasts "group.broadcast(" "if (group.rank() == 0) group.broadcast("
        "deadlock.*Rank 0 waits for rank 1 in broadcast.*Rank 1 has returned" "Every rank calls it")
mistake(forgets_buffers "model.state_dict()) group.broadcast(tensor," "model.named_parameters()) group.broadcast(tensor.value(),"
        "Rank 1's running_mean has .* at element .0." "buffers")
mistake(sums "ReduceOp::average" "ReduceOp::sum"
        "rank 0's gradient of conv_weight has .* at element .0, 0, 0, 0." "this is the sum")
mistake(does_not_wait "group.all_reduce(" "(void)group.all_reduce(" "average).wait()" "average)"
        "Rank 0 started all_reduce.*never waited" "only starts the work")
mistake(divides_first "parameter.grad(), dist::ReduceOp::average" "parameter.grad() /= group.size()"
        "3 ranks.*rank 0's gradient of conv_weight" "only the rounding differs")
mistake(skips_unused "parameter.set_grad(Tensor::zeros_like(parameter.value()))" "continue"
        "Rank 0 calls all_reduce.float32.31, 7.*Rank 1 calls all_reduce.float32.31." "Give it zeros")

set(exercise 03_ring)
mistake(all_send_first "group.send(outgoing, next);" "group.send(outgoing, next); sending.wait();"
        "deadlock.*Rank 0 waits for rank 1 in send.*Rank 1 waits for rank 0 in send" "waits for its send")
mistake(receives_from_next "group.receive(inbox, previous)" "group.receive(inbox, next)"
        "3 ranks.*deadlock.*Rank 0 waits for rank 1 in receive" "the two ends of a message disagree")
mistake(drops_the_remainder "index * tensor.numel() / n, (index + 1) * tensor.numel() / n"
        "index * (tensor.numel() / n), (index + 1) * (tensor.numel() / n)"
        "11 elements.*Rank 0 has 1 at element 10, where it should have 11" "left over")
mistake(adds_while_gathering "incoming.copy_from(inbox)" "incoming += inbox"
        "Rank 0 has 12 at element 0" "counted twice")
mistake(stops_a_round_early "round < 2 * (n - 1)" "round < 2 * (n - 1) - 1"
        "Rank 0 has 1 at element 0" "another rank has the full sum")
mistake(sizes_inbox_by_outgoing "empty_like(incoming)" "empty_like(outgoing)"
        "Rank .'s send.float32.[56]., to rank .. meets rank .'s receive" "disagree on which chunk")
mistake(takes_turns "const dist::Work sending = group.send(outgoing, next);" ""
        "const dist::Work receiving = group.receive(inbox, previous);"
        "if (rank == 0) group.send(outgoing, next).wait(); const dist::Work receiving = group.receive(inbox, previous);"
        "sending.wait();" "if (rank != 0) group.send(outgoing, next).wait();"
        "Rank 0 ends after 4 messages .* A ring takes 2" "the links take turns")
mistake(one_large_chunk "index * tensor.numel() / n, (index + 1) * tensor.numel() / n"
        "0, index == 0 ? tensor.numel() : 0"
        "Rank 0 sends 2400 bytes.* at most 1600" "Cut the tensor into N chunks")
mistake(remainder_in_one_chunk "index * tensor.numel() / n, (index + 1) * tensor.numel() / n"
        "index * (tensor.numel() / n), index == n - 1 ? tensor.numel() : (index + 1) * (tensor.numel() / n)"
        "Rank 0 calls send.float32.5.* more than 4 elements" "Spread them")
mistake(calls_all_reduce "const int rank = group.rank();" "const int rank = 0; return group.all_reduce(tensor).wait();"
        "Rank 0 calls all_reduce" "send.. and receive.. alone")

set(exercise 04_buckets)
mistake(goes_forward "std::ranges::reverse(parameters);" ""
        "should be in the order head_bias.*Bucket 0: conv_weight" "from the last to the first")
mistake(counts_elements ".nbytes()" ".numel()"
        "Bucket 0 has 1588 bytes" "elements are counted in place of bytes")
mistake(writes_to_a_copy "parameter.set_grad(flat.slice(0, begin, end).reshape(parameter.shape()))"
        "parameter.grad().reshape({-1}).copy_from(flat.slice(0, begin, end))"
        "the gradient of conv_weight has .* at element" "went into a copy")
mistake(divides_before_wait "flats.back(), dist::ReduceOp::average));" "flats.back())); flats.back() /= group.size();"
        "Rank . wrote to the tensor of its all_reduce" "belongs to the group")
mistake(waits_for_each "dist::ReduceOp::average));" "dist::ReduceOp::average)); works.back().wait();"
        "Rank . waits for 3 all-reduces before it starts the last" "Start all the all-reduces")
mistake(never_ends "begin = end;" "while (flat.defined()) begin = end;"
        "Your code is still running" "a loop that never ends")

set(exercise 05_overlap)
mistake(drops_the_handles "handles_.push_back(std::move(handle));" ""
        "backward reaches hidden_bias, rank . has 1 full bucket, but has started 0" "keep its HookHandle")
mistake(waits_in_backward "flat)});" "flat)}); started_.back().work.wait();"
        "backward reaches hidden_bias, rank . has waited for 1 all-reduce" "nothing overlaps")
mistake(keeps_the_counts "ready_.assign(buckets_.size(), 0);" ""
        "In step 2, .* rank . has 1 full bucket, but has started 0" "not reset")
mistake(starts_out_of_order "while (is_next_full()) start_next();"
        "if (ready_[index] == buckets_[index].size()) start(index);"
        "while (started_.size() < buckets_.size()) start_next();" ""
        "void start_next() {\n    const size_t next = started_.size();"
        "void start(size_t next) { started_.resize(buckets_.size());"
        "started_.push_back({flat, hook_(static_cast<int>(next), flat)});"
        "started_[next] = {flat, hook_(static_cast<int>(next), flat)};"
        "disagree on collective.*Rank 0 calls all_reduce.*Rank 1 calls all_reduce" "all the buckets before it")
mistake(releases_one_bucket "while (is_next_full())" "if (is_next_full())"
        "when backward ends, rank 1 has 4 full buckets, but has started 1" "start them in a loop")
mistake(leaves_unfilled_buckets "while (started_.size() < buckets_.size()) start_next();" ""
        "In step 2, rank 0's gradient of conv_weight" "never fills")

set(exercise 06_validation)
mistake(keeps_own_buffers "broadcast_state(model, group);" ""
        "Rank 1 runs the model with its own running_mean" "Broadcast rank 0's")
mistake(stays_in_training "model.eval();" ""
        "Rank 0 runs the model in training mode" "eval.. is not called")
mistake(drops_the_short_batch "(dataset.size() + batch_size - 1)" "dataset.size()"
        "No rank scores sample 8" "short batch is dropped")
mistake(mean_of_means "nn::Reduction::sum" "nn::Reduction::mean" "static_cast<double>(dataset.size())" "batches"
        "10 samples.*Rank 0's loss is" "a mean of means")
mistake(collective_in_the_loop "correct += sum(" "group.barrier().wait(); correct += sum("
        "Rank 0 calls barrier.*Rank 1 calls all_reduce" "inside the loop")
mistake(sums_by_rank "losses.select(0, batch).copy_from(loss.value());" "losses.select(0, 0) += loss.value();"
        "Rank 0's loss is .* but one rank alone gets" "the order of the sum")
mistake(sums_by_rank_in_double "group.all_reduce(losses).wait();" ""
        "for (const float loss : losses.to_vector()) total += loss;"
        "double own = 0; for (const float loss : losses.to_vector()) own += loss;
         for (const auto& each : all_gather_strings(group, fmt::to_string(own))) total += std::stod(each);"
        "#include \"course.h\"" "#include <fmt/format.h>\n#include \"course.h\""
        "Rank 0's loss is .* but one rank alone gets" "the order of the sum")

set(exercise 07_sharded_optimizer)
mistake(writes_to_a_copy "parameter.value().copy_from(piece.reshape(parameter.shape()))"
        "parameter.value().reshape({-1}).copy_from(piece)"
        "rank 0's conv_weight has .* at element .0, 0, 0, 0." "went into a copy")
mistake(does_not_pad "Tensor::zeros({length})" "Tensor::zeros({own.numel()})"
        "Rank 0 calls all_gather.float32.199.*Rank 1 calls all_gather.float32.198" "pad them")
mistake(does_not_shard "group_.size()" "1" "group_.rank()" "0"
        "group_.all_gather(shards, shard_.value()).wait();" "shards.select(0, 0).copy_from(shard_.value());"
        "Rank 0's optimiser gets 397 elements, and its share is 199" "keeps all the state")
mistake(all_reduces "Tensor::empty({group_" "Tensor::zeros({group_" "group_.all_gather(shards, shard_.value())"
        "shards.select(0, group_.rank()).copy_from(shard_.value()); group_.all_reduce(shards)"
        "Rank 0 sends 1592 bytes in a step" "twice what an all-gather does")
mistake(keeps_the_old_lr "pass_lr_to(*inner_);" ""
        "After step 1, rank 0's conv_bias has" "does not reach the inner optimiser")

set(exercise 08_compression)
mistake(ignores_the_sign "std::abs(values[position])" "values[position]"
        "rank 0's bucket 0 has .* at element" "Choose by absolute value")
mistake(overwrites "]] += values" "]] = values"
        "2 ranks.*rank 0's bucket 0" "one value replaces the other")
mistake(no_error_feedback "(flat + Tensor::from(error))" "flat"
        "In step 2, rank 0's bucket 0" "what was not sent is lost")
mistake(sends_twice "std::exchange(error[positions[i]], 0.0f)" "error[positions[i]]"
        "In step 2, rank 0's bucket 0" "stays in the error")
mistake(shares_one_error "errors_[index]" "errors_[0]"
        "In step 1, rank 0's bucket 1" "share one error")
mistake(waits_in_the_hook "return dist::Work(" "first.wait(); return dist::Work("
        "Rank 0 waits for 1 call before its hook returns" "stops backward")

set(exercise 09_lenet)
mistake(ring_sums "flat /= group.size();" ""
        "Rank .'s bucket has 18 at element .0., where it should have 6" "this is the sum")
mistake(no_zero_grad "optimizer->zero_grad();" ""
        "Rank 0's conv1.bias has" "zero_grad.. is not called")
mistake(same_epoch "loader.epoch(epoch)" "loader.epoch(0)"
        "Rank 0's conv1.bias has" "the order of epoch 0")
mistake(reads_everything ".rank = group.rank(), .world_size = group.size(), " ""
        "2 ranks.*Rank 0's conv1.bias has" "every rank reads all the samples")
mistake(plain_adam "make_sharded_optimizer(model.parameters(), group, make_adam)" "make_adam(model.parameters())"
        "Rank 1 does not send its shard" "a plain Adam")
