apt_install bubblewrap podman crun procps redis-server
if [[ ! -x $CI_TOOLS/apptainer/bin/apptainer ]]; then
    micromamba create -q -y -p "$CI_TOOLS/apptainer" -c conda-forge apptainer
fi
ln -sf "$CI_TOOLS/apptainer/bin/apptainer" "$CI_TOOLS/bin/apptainer"
if [[ ! -x $CI_TOOLS/node/node_modules/.bin/yarn ]]; then
    npm install --silent --prefix "$CI_TOOLS/node" @yarnpkg/cli-dist@4 pnpm@9
fi
ln -sf "$CI_TOOLS"/node/node_modules/.bin/{yarn,pnpm} "$CI_TOOLS/bin/"
if [[ ! -x $CI_TOOLS/poetry/bin/poetry ]]; then
    uv venv -q --clear "$CI_TOOLS/poetry"
    UV_NATIVE_TLS=1 uv pip install -q --python "$CI_TOOLS/poetry" poetry
fi
ln -sf "$CI_TOOLS/poetry/bin/poetry" "$CI_TOOLS/bin/poetry"
