# The test runners and package managers that crossfix detects, beside those of tracing.sh.
apt_install cmake make
languages=$CI_TOOLS/languages
[[ -d $languages/npm/node_modules ]] ||
    npm install --silent --prefix "$languages/npm" mocha@11 pnpm@10 @yarnpkg/cli-dist@4
[[ -x $languages/django/bin/django-admin ]] ||
    { python3 -m venv "$languages/django" && "$languages/django/bin/pip" install -q 'django>=5.2,<6'; }
