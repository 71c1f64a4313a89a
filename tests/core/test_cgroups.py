"""CPU quotas, read from files laid out as the kernel's."""

import pytest

from autobit.core.cgroups import quota_in_cores

pytestmark = pytest.mark.posix

V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = "37 36 0:33 {} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
CPUSET = "39 36 0:35 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"


def quota(root, groups, mounts, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return quota_in_cores(root)


def version_1(folder, quota, period=100000):
    return {
        f"{folder}/cpu.cfs_quota_us": f"{quota}\n",
        f"{folder}/cpu.cfs_period_us": f"{period}\n",
    }


@pytest.mark.parametrize(
    ("text", "cores"),
    [
        *[("200000 100000\n", 2), ("150000 100000\n", 2), ("5000 100000\n", 1), ("9000 3000", 3)],
        *[(x, None) for x in ("max 100000\n", "", "junk", "1 0", "0 1", "1 2 3", "100000")],
    ],
)
def test_version_2(tmp_path, text, cores):
    assert quota(tmp_path, "0::/\n", V2, {"cpu.max": text}) == cores


@pytest.mark.parametrize(("outer", "inner"), [(3, 8), (8, 3), (3, "max"), ("max", 3)])
def test_the_least_of_nested_groups_holds_and_no_siblings(tmp_path, outer, inner):
    files = {"a/cpu.max": f"{outer} 1", "a/b:c/cpu.max": f"{inner} 1", "a/d/cpu.max": "1 1"}
    assert quota(tmp_path, "0::/a/b:c/e\n", V2, files) == 3


@pytest.mark.parametrize(("microseconds", "cores"), [(250000, 3), (-1, None)])
def test_version_1(tmp_path, microseconds, cores):
    files = version_1("cpu,cpuacct/job", microseconds) | version_1("cpu,cpuacct/other", 1)
    groups, mounts = "4:cpuset:/other\n3:cpu,cpuacct:/job\n0::/other\n", V1.format("/") + CPUSET
    assert quota(tmp_path, groups, mounts, files | version_1("cpuset", 1)) == cores


@pytest.mark.parametrize(("group", "cores"), [("/docker/id", 4), ("/docker/id/in", 2), ("/x", 4)])
def test_a_container_that_mounts_only_its_own_group(tmp_path, group, cores):
    files = version_1("cpu,cpuacct", 400000) | version_1("cpu,cpuacct/in", 200000)
    assert quota(tmp_path, f"3:cpu,cpuacct:{group}\n", V1.format("/docker/id"), files) == cores


def test_a_group_outside_the_namespace_leads_nowhere_else(tmp_path):
    assert quota(tmp_path, "0::/../a\n", V2, {"cpu.max": "4 1", "../a/cpu.max": "1 1"}) == 4


def test_a_mount_with_a_space_in_its_name(tmp_path):
    mounts = V2.replace("/sys/fs/cgroup", r"/sys/fs/cgroup/my\040groups")
    assert quota(tmp_path, "0::/a\n", mounts, {"my groups/a/cpu.max": "5 1"}) == 5


def test_the_usual_places_need_no_list_of_mounts(tmp_path):
    assert quota_in_cores(tmp_path) is None
    assert quota(tmp_path, "", "", version_1("cpu", 600000)) == 6
