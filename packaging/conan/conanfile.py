"""Packages the checkout that this file is in: conan create packaging/conan"""

import re
from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.tools.build import check_min_cppstd, stdcpp_library
from conan.tools.cmake import CMake, CMakeDeps, CMakeToolchain, cmake_layout
from conan.tools.files import collect_libs, copy, rmdir


class Latchkey(ConanFile):
    name = "latchkey"
    description = "Distributed locks on Redis"
    license = "MIT"
    topics = ("redis", "lock", "distributed-lock")
    package_type = "library"
    settings = "os", "arch", "compiler", "build_type"
    # Conan replaces the dictionary with an object.
    options: Any = {"shared": [True, False], "with_tls": [True, False], "with_etcd": [True, False]}
    default_options = {"shared": False, "with_tls": True, "with_etcd": False}

    @property
    def _checkout(self) -> Path:
        return Path(self.recipe_folder).parents[1]

    def set_version(self) -> None:
        header = (self._checkout / "include/latchkey/version.hpp").read_text()
        self.version = ".".join(re.findall(r"^#define LATCHKEY_VERSION_\w+ (\d+)$", header, re.M))

    def export_sources(self) -> None:
        for name in ("CMakeLists.txt", "LICENSE"):
            copy(self, name, self._checkout, self.export_sources_folder, excludes="*/*")
        for name in ("cmake", "include", "packaging/prometheus", "src"):
            copy(self, "*", self._checkout / name, Path(self.export_sources_folder, name))

    def layout(self) -> None:
        cmake_layout(self)

    def requirements(self) -> None:
        self.requires("hiredis/[>=0.14 <2]")
        if self.options.with_tls:
            self.requires("openssl/[>=3 <4]")
        if self.options.with_etcd:
            self.requires("nlohmann_json/[>=3.11 <4]", visible=False)

    def validate_build(self) -> None:
        # Not in validate(), since users of the C API may have any standard.
        check_min_cppstd(self, 20)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables.update(
            LATCHKEY_WITH_TLS=bool(self.options.with_tls),
            LATCHKEY_WITH_ETCD=bool(self.options.with_etcd),
            LATCHKEY_BUILD_CLI=False,
            LATCHKEY_BUILD_SHARED_C=False,
        )
        toolchain.generate()
        CMakeDeps(self).generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self) -> None:
        CMake(self).install()
        package = Path(self.package_folder)
        copy(self, "LICENSE", self.source_folder, package / "licenses")
        for unused in ("lib/cmake", "lib/pkgconfig", "share/doc"):  # Conan generates its own.
            rmdir(self, package / unused)

    def package_info(self) -> None:
        # The usual names for the whole package are those of the core.
        self.cpp_info.set_property("cmake_target_name", "latchkey::all")
        self.cpp_info.set_property("pkg_config_name", "latchkey-all")

        core = self.cpp_info.components["core"]
        core.set_property("cmake_target_name", "latchkey::latchkey")
        core.set_property("pkg_config_name", "latchkey")
        core.libs = ["latchkey"]
        core.system_libs = ["m", "pthread"]
        core.requires = ["hiredis::hiredis"] + (["openssl::ssl"] if self.options.with_tls else [])

        for library in sorted(set(collect_libs(self, "lib")) - {"latchkey"}):
            part = self.cpp_info.components[library.removeprefix("latchkey-")]
            part.set_property("pkg_config_name", library)
            part.libs = [library]
            part.requires = ["core"]

        if not self.options.shared:  # A C compiler doesn't link the C++ runtime.
            self.cpp_info.components["c"].system_libs = [stdcpp_library(self)]
