"""What each ecosystem keeps beside the source, in the repository and in the user's home."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Artifacts:
    """Plain data, from which a sandbox's inputs are chosen. Each text is a list of words.

    In the repository a word is a glob of a name, or of a path's last two names. `NAME@SIBLING`
    counts only beside such a tracked file. On the host a word is a place: of its alternatives,
    `$VARIABLE/x|~/y`, the first counts whose variable is set.
    """

    dependencies: str = ""
    """Folders of installed packages."""
    dependency_marks: str = ""
    """Files that make their folder one, whatever its name."""
    outputs: str = ""
    """Folders that a build writes."""
    output_marks: str = ""
    generated: str = ""
    """Files that a tool writes among the source, or that pin a tool's version."""
    compiled: Mapping[str, str] = field(default_factory=dict)
    """By how a generated file's name ends, how that of its source may end."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Files, in the repository or the home, that may hold logins, with the keys that are safe."""

    variables: str = ""
    """Globs of the caller's variables that commands get."""
    online_variables: str = ""
    offline: Mapping[str, str] = field(default_factory=dict)
    """Variables that make tools use their caches and fail at once, instead of retrying."""

    programs: str = ""
    """The places and `env` count only if one of these is on PATH."""
    installations: str = ""
    """Places that are shown read-only."""
    environments: str = ""
    """Places that hold virtual environments."""
    caches: str = ""
    """Places where writes are thrown away, and which tools can use even read-only."""
    build_caches: str = ""
    """The same, but tools fail if they are read-only, and work without them."""
    homes: str = ""
    """Places that are empty and writable, for locks beside the caches."""
    tables: Mapping[str, str] = field(default_factory=dict)
    """The places of TOML files, with the tables that are shown."""
    env: Mapping[str, str] = field(default_factory=dict)
    """`{repo}` is the repository."""

    signs: str = ""
    """A folder that holds one of these is an installation, not just the parent of a `bin`."""
    prefix_variables: str = ""
    """They name an installation."""
    etc: str = ""
    """What is shown of `/etc`."""
    credentials: str = ""
    """In an installation or a cache: what tends to hold logins, and no test needs.
    A folder ends in a slash."""
    activation: str = ""
    """There too: scripts that tools need, and to which people add their keys."""
    clones: str = ""
    """There too: git's folders, whose remotes may hold logins."""


PYTHON = Artifacts(
    dependencies="__pypackages__ .eggs .pixi site-packages",
    dependency_marks="pyvenv.cfg conda-meta",
    outputs="*.egg-info *.dist-info _skbuild",
    generated="""_version.py version.py __version__.py _version_meson.py _scm_version.py *.pyd
        *_pb2.py *_pb2.pyi *_pb2_grpc.py *_rc.py parsetab.py lextab.py *_parsetab.py *_lextab.py
        .python-version""",
    compiled={".c": ".pyx", ".cpp": ".pyx", ".py": ".ui .py.in", ".pyx": ".pyx.tp .pyx.in"},
    variables="""VIRTUAL_ENV PYTHONPATH PYTHONHASHSEED PYTHONUTF8 PYENV_ROOT PYENV_VERSION
        CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_EXE MAMBA_ROOT_PREFIX UV_PYTHON UV_PYTHON_INSTALL_DIR
        UV_PROJECT_ENVIRONMENT UV_CACHE_DIR POETRY_HOME POETRY_CACHE_DIR POETRY_VIRTUALENVS_*
        WORKON_HOME PIXI_HOME DJANGO_SETTINGS_MODULE""",
    online_variables="PIP_INDEX_URL UV_DEFAULT_INDEX",
    offline={"PIP_RETRIES": "0", "UV_OFFLINE": "1", "CONDA_OFFLINE": "true"},
    programs="python python3 uv poetry pipenv conda mamba micromamba pixi",
    installations="""$UV_PYTHON_INSTALL_DIR|$XDG_DATA_HOME/uv/python|~/.local/share/uv/python
        $PIXI_HOME/envs|~/.pixi/envs ~/.conda/envs $MAMBA_ROOT_PREFIX/envs""",
    environments="$POETRY_VIRTUALENVS_PATH|$POETRY_CACHE_DIR/virtualenvs"
    "|$XDG_CACHE_HOME/pypoetry/virtualenvs|~/.cache/pypoetry/virtualenvs"
    " $WORKON_HOME|$XDG_DATA_HOME/virtualenvs|~/.local/share/virtualenvs",
    # pyenv's pip fails if it cannot rewrite the shims.
    caches="$PYENV_ROOT/shims|~/.pyenv/shims",
    build_caches="$UV_CACHE_DIR|$XDG_CACHE_HOME/uv|~/.cache/uv",
    homes="$UV_CACHE_DIR $POETRY_CACHE_DIR",
    tables={"$XDG_CONFIG_HOME/pypoetry/config.toml|~/.config/pypoetry/config.toml": "virtualenvs"},
    env={"PIXI_FROZEN": "true", "PIXI_NO_INSTALL": "true"},
    signs="pyvenv.cfg conda-meta lib/python[23]*/os.py lib/pypy*/os.py",
    prefix_variables="VIRTUAL_ENV CONDA_PREFIX UV_PROJECT_ENVIRONMENT",
    etc="python3*",
    credentials="""pip.conf .condarc condarc condarc.d/ .mambarc pkgs/urls pkgs/urls.txt
        conda-meta/state conda-meta/history etc/conda/activate.d/env_vars.sh bin/postactivate
        src/*/.env""",
    activation="activate* bin/[aA]ctivate* etc/conda/activate.d/*",
    clones="src/*/.git git-v*/db/*/.git git-v*/checkouts/*/*/.git",
)
JAVASCRIPT = Artifacts(
    dependencies="""node_modules bower_components .pnpm-store .yarn/cache .yarn/unplugged
        .yarn/releases .yarn/plugins .yarn/sdks""",
    outputs=""".next .nuxt .output .svelte-kit dist-* lib@package.json out@package.json
        es@package.json esm@package.json cjs@package.json types@package.json""",
    generated=""".pnp.cjs .pnp.js .pnp.loader.mjs .pnp.data.json .yarn/install-state.gz
        package-lock.json pnpm-lock.yaml *.tsbuildinfo *.node *.wasm *.d.ts *_pb.js *_pb.ts
        .nvmrc .node-version""",
    compiled={
        ".js": ".ts .tsx .jsx .coffee .res .pegjs .peggy .jison",
        ".js.map": ".ts .tsx .jsx .coffee",
        ".mjs": ".mts .ts",
        ".cjs": ".cts .ts",
        ".css": ".scss .sass .less",
    },
    settings={
        ".yarnrc.yml": """nodeLinker yarnPath cacheFolder globalFolder enableGlobalCache
            compressionLevel pnpMode pnpFallbackMode pnpEnableEsmLoader""",
        ".npmrc": "store-dir virtual-store-dir node-linker shamefully-hoist shell-emulator",
    },
    variables="""NVM_DIR NVM_BIN FNM_DIR FNM_MULTISHELL_PATH VOLTA_HOME PNPM_HOME COREPACK_HOME
        NODE_PATH NODE_OPTIONS NODE_ENV YARN_GLOBAL_FOLDER YARN_CACHE_FOLDER
        YARN_ENABLE_GLOBAL_CACHE YARN_NODE_LINKER PLAYWRIGHT_BROWSERS_PATH""",
    offline={
        "npm_config_offline": "true",
        "COREPACK_ENABLE_NETWORK": "0",
        "YARN_ENABLE_NETWORK": "0",
    },
    programs="node",
    installations="""$COREPACK_HOME|$XDG_CACHE_HOME/node/corepack|~/.cache/node/corepack
        $PLAYWRIGHT_BROWSERS_PATH|$XDG_CACHE_HOME/ms-playwright|~/.cache/ms-playwright""",
    caches="""$YARN_GLOBAL_FOLDER/cache|$XDG_DATA_HOME/yarn/berry/cache|~/.yarn/berry/cache
        $YARN_CACHE_FOLDER $VOLTA_HOME|~/.volta
        $PNPM_HOME/store|$XDG_DATA_HOME/pnpm/store|~/.local/share/pnpm/store
        $PNPM_HOME/.tools|$XDG_DATA_HOME/pnpm/.tools|~/.local/share/pnpm/.tools""",
    build_caches="~/.npm/_cacache",
    homes="$YARN_GLOBAL_FOLDER",
    signs="include/node lib/node_modules",
    credentials=".npmrc etc/npmrc",
)
GO = Artifacts(
    dependencies="vendor@go.mod",
    generated="*.pb.go *.pb.gw.go go.work go.work.sum",
    variables="GOROOT GOPATH GOMODCACHE GOCACHE GOFLAGS GOTOOLCHAIN GOEXPERIMENT CGO_ENABLED",
    online_variables="GOPROXY",
    offline={"GOPROXY": "off"},
    programs="go",
    caches="$GOMODCACHE|$GOPATH/pkg/mod|~/go/pkg/mod",
    build_caches="$GOCACHE|$XDG_CACHE_HOME/go-build|~/.cache/go-build",
    homes="$GOCACHE",
    signs="pkg/tool",
    prefix_variables="GOROOT",
    credentials="cache/vcs/",
)
_CARGO_TABLES = "alias build profile registries source target unstable"
RUST = Artifacts(
    dependencies="vendor@Cargo.toml",
    outputs="target@Cargo.toml",
    output_marks=".rustc_info.json",
    generated="rust-toolchain rust-toolchain.toml",
    variables="CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE",
    offline={"CARGO_NET_OFFLINE": "true"},
    programs="cargo",
    installations="$CARGO_HOME/bin|~/.cargo/bin $RUSTUP_HOME|~/.rustup",
    caches="$CARGO_HOME/registry|~/.cargo/registry $CARGO_HOME/git|~/.cargo/git",
    homes="$CARGO_HOME|~/.cargo",
    # Cached crates are filed under the mirror that this names.
    tables={
        "$CARGO_HOME/config|~/.cargo/config": _CARGO_TABLES,
        "$CARGO_HOME/config.toml|~/.cargo/config.toml": _CARGO_TABLES,
    },
    signs="lib/rustlib",
    credentials="credentials credentials.toml",
    clones="db/* checkouts/*/*/.git index/*/.git",
)
JVM = Artifacts(
    outputs="target@pom.xml target@build.sbt .gradle",
    output_marks="maven-status",
    generated="*.class *.jar gradlew gradle-wrapper.properties .java-version .sdkmanrc",
    settings={"local.properties": "sdk.dir ndk.dir"},
    variables="JAVA_HOME MAVEN_HOME M2_HOME GRADLE_HOME GRADLE_USER_HOME SDKMAN_DIR",
    offline={"MAVEN_ARGS": "--offline"},
    programs="java",
    caches="""~/.m2/repository ~/.m2/wrapper $GRADLE_USER_HOME/wrapper|~/.gradle/wrapper
        $GRADLE_USER_HOME/jdks|~/.gradle/jdks""",
    build_caches="$GRADLE_USER_HOME/caches|~/.gradle/caches",
    homes="$GRADLE_USER_HOME|~/.gradle",
    # Maven refuses a cached file unless settings.xml, which stays out, names the mirror it came
    # from. With no record of origins, it takes every file as installed locally.
    env={"MAVEN_OPTS": "-Daether.enhancedLocalRepository.trackingFilename=_origins"},
    signs="lib/jvm.cfg jre/lib/rt.jar boot/plexus-classworlds* lib/gradle-launcher*",
    prefix_variables="JAVA_HOME MAVEN_HOME GRADLE_HOME",
    etc="java* maven/m2.conf maven/logging m2.conf",
    credentials="conf/settings.xml gradle.properties",
)
C = Artifacts(
    dependencies="vcpkg_installed subprojects/* vendor@Makefile vendor@CMakeLists.txt",
    outputs="cmake-build-* build-* builddir CMakeFiles .deps .libs autom4te.cache build-aux",
    output_marks="CMakeCache.txt build.ninja config.status",
    generated="""*.o *.a *.so *.so.* *.dylib *.dll *.lo *.la *.d *.pc *.pb.h *.pb.cc *.cmake *.m4
        CMakeCache.txt Makefile.in configure config.status config.h.in config.guess config.sub
        stamp-h1 libtool ltmain.sh install-sh missing depcomp compile test-driver""",
    compiled={".c": ".y .l .re .c.in", ".h": ".y .h.in .h.cmake", "Makefile": "Makefile.in"},
    variables="""CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LD_LIBRARY_PATH LIBRARY_PATH CPATH
        PKG_CONFIG_PATH CMAKE_PREFIX_PATH""",
    signs="lib/gcc lib/clang share/cmake-*",
)
RUBY = Artifacts(
    dependencies="vendor/bundle vendor/cache vendor@Gemfile .bundle/ruby",
    generated="*.bundle *_pb.rb .ruby-version .ruby-gemset",
    settings={
        ".bundle/config": """BUNDLE_PATH BUNDLE_WITH BUNDLE_WITHOUT BUNDLE_DEPLOYMENT BUNDLE_FROZEN
            BUNDLE_GEMFILE"""
    },
    variables="""RBENV_ROOT RBENV_VERSION GEM_HOME GEM_PATH RUBYLIB RUBYOPT BUNDLE_PATH
        BUNDLE_GEMFILE BUNDLE_WITH BUNDLE_WITHOUT""",
    programs="ruby",
    caches="""$GEM_HOME $BUNDLE_PATH ~/.gem/ruby $XDG_DATA_HOME/gem/ruby|~/.local/share/gem/ruby
        /var/lib/gems""",
    signs="lib/ruby",
    credentials=".gemrc etc/gemrc",
    clones="""bundler/gems/*/.git cache/bundler/git/* [0-9]*/bundler/gems/*/.git
        [0-9]*/cache/bundler/git/* ruby/*/bundler/gems/*/.git ruby/*/cache/bundler/git/*""",
)
PHP = Artifacts(
    dependencies="vendor@composer.json",
    variables="COMPOSER_HOME COMPOSER_CACHE_DIR",
    offline={"COMPOSER_DISABLE_NETWORK": "1"},
    programs="php",
    installations="""$COMPOSER_HOME/vendor|$XDG_CONFIG_HOME/composer/vendor|~/.config/composer/vendor
        ~/.composer/vendor""",
    build_caches="$COMPOSER_CACHE_DIR/files|$COMPOSER_HOME/cache/files"
    "|$XDG_CACHE_HOME/composer/files|~/.cache/composer/files",
    homes="$COMPOSER_HOME $COMPOSER_CACHE_DIR",
    etc="php php.ini php.d",
    credentials="auth.json",
)
CSHARP = Artifacts(
    dependencies="packages@*.sln",
    outputs="bin@*.*proj obj@*.*proj",
    variables="DOTNET_ROOT NUGET_PACKAGES",
    programs="dotnet",
    installations="$DOTNET_ROOT",
    caches="$NUGET_PACKAGES|~/.nuget/packages",
    env={"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1"},
    etc="dotnet",
    credentials="corefx/cryptography/ NuGet.Config",
)
ANY_LANGUAGE = Artifacts(
    dependencies="third_party third-party 3rdparty deps",
    outputs="build _build dist generated _generated __generated__ gen",
    generated="*.lock *.mo *.gen.* *.generated.* .tool-versions",
    variables="""USER LOGNAME LANG LANGUAGE TZ LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY
        LC_NUMERIC LC_TIME PATH XDG_CACHE_HOME XDG_DATA_HOME XDG_CONFIG_HOME ASDF_DIR ASDF_DATA_DIR
        ASDF_*_VERSION MISE_DATA_DIR MISE_ENV MISE_*_VERSION OMP_NUM_THREADS MKL_NUM_THREADS
        OPENBLAS_NUM_THREADS OPENBLAS_CORETYPE""",
    installations="~/.tool-versions",
    homes="$XDG_CACHE_HOME $XDG_DATA_HOME $XDG_CONFIG_HOME",
    etc="perl",
    credentials=".env .netrc .git-credentials",
    clones=".git plugins/*/.git",
)
MISE = Artifacts(
    programs="mise",
    installations="$MISE_DATA_DIR|$XDG_DATA_HOME/mise|~/.local/share/mise",
    tables={"$XDG_CONFIG_HOME/mise/config.toml|~/.config/mise/config.toml": "tools"},
    env={"MISE_TRUSTED_CONFIG_PATHS": "{repo}"},
)
ECOSYSTEMS = (PYTHON, JAVASCRIPT, GO, RUST, JVM, C, RUBY, PHP, CSHARP, MISE, ANY_LANGUAGE)


def words(name: str) -> Iterator[str]:
    """Those of one field, in all ecosystems."""
    return (word for ecosystem in ECOSYSTEMS for word in getattr(ecosystem, name).split())
