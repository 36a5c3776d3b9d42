# shellcheck shell=bash
# For the tests with several hosts. All is done in namespaces of our own, so the machine's network
# is never touched.
isolated=(unshare --user --map-root-user --net --mount)
if [[ ${2:-} != inside ]]; then
  if ! "${isolated[@]}" sh -c 'mount -t tmpfs none /run && ip netns add a &&
      ip link add name b type bridge && ip link add name c type veth peer name d'; then
    echo "SKIPPED: this needs the ip command and the right to make network namespaces"
    exit 77
  fi
  exec "${isolated[@]}" "$0" "$1" inside
fi
# shellcheck source=tests/faults/common.sh
source "$(dirname "$0")/common.sh"

# add_hosts N...: the namespace hostN has the address 10.0.0.(N + 1), and cableN to the switch.
add_hosts() {
  mount -t tmpfs none /run
  ip link add name switch up type bridge
  for host; do
    ip netns add "host$host"
    ip link add name "cable$host" up master switch type veth peer name eth0 netns "host$host"
    ip -n "host$host" address add 10.0.0.$((host + 1))/24 dev eth0
    ip -n "host$host" link set eth0 up
    ip -n "host$host" link set lo up
  done
}
