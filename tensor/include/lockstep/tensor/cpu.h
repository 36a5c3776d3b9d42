#pragma once

#include <string>
#include <vector>

/// Settings of the CPU backend. They hold for the whole process.
namespace lockstep::cpu {

/// The cores that this process may use, after its affinity mask and its control groups' quotas.
int available_cores();

/// Threads per operation: the last set_threads(), else OMP_NUM_THREADS, else this process's share
/// of the cores. The number changes no bit of any result.
int threads();
void set_threads(int count);

/// Says that `processes` processes compute on the available cores, so that each takes only its
/// share. dist::init_process_group() works out the share by itself.
void share_cores_with(int processes);

/// The instruction sets that this machine runs, best first, among "avx512", "avx2", "neon" and
/// "portable".
std::vector<std::string> supported_instruction_sets();

/// The set that Lockstep's own kernels use: the last set_instruction_set(), else LOCKSTEP_CPU_ISA,
/// else the best one. All give the same bits.
std::string instruction_set();
void set_instruction_set(const std::string& name);

}  // namespace lockstep::cpu
