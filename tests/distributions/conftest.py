"""Stand-ins for a distribution's archive, which the real apt or dnf reads as its only source.

A package is `(name, version, needs)`, and then its files: contents by path, or a folder.
"""

import hashlib
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from ctfs_harness.lab import debian, fedora, kbuild, parts


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


def lay_out(tree, files=None):
    if isinstance(files, Path):
        shutil.copytree(files, tree, symlinks=True)
        return
    tree.mkdir(parents=True)
    for path, content in (files or {}).items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_bytes(content)
        (tree / path).chmod(0o755)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTFS_HARNESS_CACHE", str(tmp_path / "cache"))
    for variable in (kbuild.HEADERS_VARIABLE, *(part.variable for part in parts.PARTS.values())):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture(scope="session")
def image():
    """As much of a bzImage as names its release."""
    header = bytes(0x202) + b"HdrS" + bytes(8) + (0x100).to_bytes(2, "little")
    return lambda release: header.ljust(0x300, b"\0") + f"{release} (me@here) #1\0".encode()


@pytest.fixture
def apt_source(tmp_path, monkeypatch):
    """With no suite it is a flat archive. Only the suite `own` is among apt's sources."""
    if not debian.has_apt():
        pytest.skip("apt-get and dpkg-deb are missing")
    folder = tmp_path / "archive"

    def publish(packages, suite="", own=""):
        index = ""
        for name, version, needs, *files in packages:
            tree = folder / f"{name}_{version.rpartition(':')[2]}"
            lay_out(tree, *files)
            (tree / "DEBIAN").mkdir(mode=0o755)
            control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\n"
            control += f"Depends: {needs}\n" * bool(needs) + "Description: a stand-in\n"
            control += "Provides: linux-image-generic\n" * (name == "linux-image-amd64")
            (tree / "DEBIAN" / "control").write_text(control)
            run("dpkg-deb", "-Znone", "--root-owner-group", "-b", tree, f"{tree}.deb")
            shutil.rmtree(tree)
            content = Path(f"{tree}.deb").read_bytes()
            index += f"{control}Filename: ./{tree.name}.deb\nSize: {len(content)}\n"
            index += f"SHA256: {hashlib.sha256(content).hexdigest()}\n\n"
        lists = "main/binary-amd64/Packages" if suite else "Packages"
        top = folder / "dists" / suite if suite else folder
        (top / lists).parent.mkdir(parents=True, exist_ok=True)
        (top / lists).write_text(index)
        if suite:
            (top / "Release").write_text(
                f"Origin: Debian\nSuite: {suite}\nCodename: {suite}\nComponents: main\n"
                "Architectures: amd64\nDate: Sat, 01 Jan 2022 00:00:00 UTC\nSHA256:\n"
                f" {hashlib.sha256(index.encode()).hexdigest()} {len(index)} {lists}\n"
            )
        where = f"{own} main" if own else "./"
        (folder / "sources.list").write_text(f"deb [trusted=yes] file:{folder} {where}\n")
        (folder / "apt.conf").write_text(
            f'Dir::Etc::sourcelist "{folder}/sources.list";\nDir::Etc::sourceparts "-";\n'
            f'APT::Update::Post-Invoke {{ "touch {folder}/hook-ran"; }};\n'
        )
        monkeypatch.setenv("APT_CONFIG", str(folder / "apt.conf"))
        return folder

    return publish


@pytest.fixture
def signer(tmp_path_factory):
    """Makes a key, and gives the home in which gpg has it, beside its public half."""
    homes = []

    def make():
        homes.append(home := tmp_path_factory.mktemp("gpg"))
        gpg = ["gpg", "--homedir", home, "--batch", "--passphrase", ""]
        run(*gpg, "--quick-generate-key", "packager", "rsa2048", "sign", "never")
        run(*gpg, "--armor", "--output", home / "public.asc", "--export")
        run(*gpg, "--output", home / "public.gpg", "--export")
        return home

    if not shutil.which("gpg"):
        pytest.skip("gpg is missing")
    yield make
    for home in homes:
        run("gpgconf", "--homedir", home, "--kill", "all")


@pytest.fixture
def dnf_source(tmp_path, monkeypatch):
    """The machine then calls itself Fedora. `trusted` and `signed_by` are each from `signer`."""
    if not (fedora.Dnf.is_installed() and all(map(shutil.which, ("rpmbuild", "createrepo_c")))):
        pytest.skip("dnf, rpm or createrepo_c is missing")
    folder, dnf = tmp_path / "repository", shutil.which("dnf")

    def build(name, version, needs, files=None, provides=""):
        tree = tmp_path / "trees" / f"{name}-{version}"
        lay_out(tree, files)
        number, _, release = version.partition("-")
        listed = [f"/{path.name}" for path in tree.iterdir()]
        spec = [f"Name: {name}", f"Version: {number}", f"Release: {release}", "AutoReqProv: no"]
        spec += ["Summary: a stand-in", "License: MIT", *[f"Requires: {needs}"] * bool(needs)]
        spec += [*[f"Provides: {provides}"] * bool(provides), "%description", "%install"]
        # As on Fedora, not even its owner may write to a folder.
        spec += [f"cp -al {tree}/. %{{buildroot}}", "%files", "%defattr(-,root,root,0555)", *listed]
        Path(f"{tree}.spec").write_text("\n".join(spec) + "\n")
        settings = [f"_topdir {tmp_path}/rpm", f"_rpmdir {folder}", "_binary_payload w1.zstdio"]
        settings += ["__os_install_post %{nil}", "debug_package %{nil}", "_build_id_links none"]
        settings += [f"_dbpath {tmp_path}/rpm/db", "__spec_install_post %{nil}"]
        run("rpmbuild", "-bb", *(f"--define={each}" for each in settings), f"{tree}.spec")

    def publish(packages, trusted=None, signed_by=None):
        for package in packages:
            build(*package)
        if signed_by:
            settings = [f"_gpg_path {signed_by}", "_gpg_name packager", "__gpg /usr/bin/gpg"]
            defined = [f"--define={each}" for each in settings]
            run("rpmsign", *defined, "--addsign", *folder.rglob("*.rpm"))
        run("createrepo_c", folder)
        check = f"gpgcheck=1\ngpgkey=file://{trusted}/public.asc" if trusted else "gpgcheck=0"
        (folder / "fedora.repo").write_text(f"[fedora]\nbaseurl=file://{folder}\n{check}\n")
        options = f"--releasever=42 --setopt=reposdir={folder}"
        lay_out(tmp_path / "bin", {"dnf": f'#!/bin/sh\nexec {dnf} {options} "$@"\n'.encode()})
        monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=os.pathsep)
        monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "fedora"})
        return folder

    return publish
