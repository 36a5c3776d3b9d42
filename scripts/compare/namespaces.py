"""Network namespaces that stand in for machines. The real machine's network is never touched."""

import os
import subprocess
import sys
from pathlib import Path

from processes import environment_for

ISOLATED_PID = "LOCKSTEP_ISOLATED_PID"
"""A value that is merely inherited cannot pass for this process's own."""


def isolate() -> None:
    """Starts this script again in namespaces of its own, unless it is in them."""
    if os.environ.get(ISOLATED_PID) != str(os.getpid()):
        unshare = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
        command = [*unshare, sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {ISOLATED_PID: str(os.getpid())})


def run_each(*commands: str) -> None:
    for command in commands:
        subprocess.run(command.split(), check=True)


def make_hosts(count: int) -> None:
    """The namespace hostN has the address 10.0.0.(N + 1), and cableN to a switch."""
    run_each("mount -t tmpfs none /run", "ip link add name switch up type bridge")
    for host in range(count):
        run_each(
            f"ip netns add host{host}",
            f"ip link add cable{host} up master switch type veth peer name eth0 netns host{host}",
            f"ip -n host{host} address add 10.0.0.{host + 1}/24 dev eth0",
            f"ip -n host{host} link set eth0 up",
            f"ip -n host{host} link set lo up",
        )


def limit_links(count: int, mbps: float) -> None:
    """Each way, and with the packets' headers. All of a link's packets wait in one queue."""
    limit = f"root tbf rate {mbps}mbit burst 16kb latency 100ms"
    for host in range(count):
        run_each(
            f"tc -n host{host} qdisc replace dev eth0 {limit}",
            f"tc qdisc replace dev cable{host} {limit}",
        )


def limit_links_fairly(count: int, mbps: float) -> None:
    """The same, but so that TCP can fill a link that several peers share.

    Peers take turns packet by packet. The congestion control is Reno, which every kernel has.
    """
    rate = f"ceil {mbps}mbit cburst 16kb quantum 1514"
    for host in range(count):
        reno = "echo reno > /proc/sys/net/ipv4/tcp_congestion_control"
        subprocess.run(["ip", "netns", "exec", f"host{host}", "sh", "-c", reno], check=True)
        run_each(f"ip -n host{host} link set eth0 gso_max_segs 1")
        for tc, device, end in (
            (f"tc -n host{host}", "eth0", "dst"),
            ("tc", f"cable{host}", "src"),
        ):
            run_each(
                f"{tc} qdisc replace dev {device} root handle 2: pfifo_fast",  # Drops old classes.
                f"{tc} qdisc replace dev {device} root handle 1: htb",
                f"{tc} class add dev {device} parent 1: classid 1:ffff htb"
                f" rate {mbps}mbit burst 16kb {rate}",
            )
            for peer in range(1, count + 1):
                run_each(
                    f"{tc} class add dev {device} parent 1:ffff classid 1:{peer} htb"
                    f" rate 1kbit {rate}",
                    f"{tc} filter add dev {device} parent 1: protocol ip u32"
                    f" match ip {end} 10.0.0.{peer}/32 flowid 1:{peer}",
                )


def start_ranks(
    command: list[str], hosts: list[int], variables: dict[str, str] | None = None
) -> list[subprocess.Popen[bytes]]:
    """A rank on each of `hosts`, which begin with 0. Rank 0's output goes to a pipe."""
    environment = environment_for(len(hosts), len(os.sched_getaffinity(0)) // len(hosts))
    environment |= {"MASTER_ADDR": "10.0.0.1", "GLOO_SOCKET_IFNAME": "eth0"} | (variables or {})
    return [
        subprocess.Popen(
            ["ip", "netns", "exec", f"host{host}", *command],
            env=environment | {"RANK": str(rank)},
            stdout=subprocess.PIPE if rank == 0 else subprocess.DEVNULL,
        )
        for rank, host in enumerate(hosts)
    ]


def bytes_sent_from(pid: int) -> int:
    rows = map(str.split, Path(f"/proc/{pid}/net/dev").read_text().splitlines())
    return next(int(row[9]) for row in rows if row[0] == "eth0:")
