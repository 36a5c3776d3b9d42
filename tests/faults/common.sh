# For the tests that run the real trainer, which is their only argument.
set -euo pipefail
unset RANK WORLD_SIZE LOCAL_RANK GLOO_SOCKET_IFNAME

trainer=$(realpath "$1")
folder=$(mktemp -d)
trap 'kill -KILL $(jobs -p) 2>/dev/null || true; rm -rf "$folder"' EXIT
cd "$folder"
pids=()

# 96 pictures of noise in MNIST's format, all of class 0.
for split in train t10k; do
  { printf '\0\0\10\3\0\0\0\140\0\0\0\34\0\0\0\34' && head -c $((96 * 784)) /dev/urandom; } \
    >$split-images-idx3-ubyte
  { printf '\0\0\10\1\0\0\0\140' && head -c 96 /dev/zero; } >$split-labels-idx1-ubyte
done

fail() {
  echo "FAILED: $*"
  tail -n 5 ./*.out ./*.err
  exit 1
}

# expect_end RANK STATUS [WORDS IN THE LAST LINE OF STANDARD ERROR]
expect_end() {
  local status=0
  wait "${pids[$1]}" || status=$?
  [[ $status == "$2" ]] || fail "rank $1 exited with $status, not $2"
  [[ $(tail -n 1 "$1.err") == *"${3:-}"* ]] || fail "rank $1 did not end with: $3"
}

await_training() {
  for _ in {1..600}; do
    if grep -qs '  step ' 0.out; then return; fi
    sleep 0.1
  done
  fail "the training did not start"
}
