# `make deb`: Debian packages in build/deb, built from a copy of the tree and checked by lintian.

DEB_TREE = $(BUILD)/deb/baton
BUILD_PACKAGES = env -u MAKEFLAGS -u BUILD DEB_BUILD_OPTIONS="noautodbgsym $$DEB_BUILD_OPTIONS" \
	dpkg-buildpackage --build=binary --no-sign

.PHONY: deb
deb:
	packaging/install-deps.sh build deb
	test "$$(dpkg-parsechangelog -l packaging/debian/changelog -S Version)" = $(VERSION)
	rm -rf $(BUILD)/deb && mkdir -p $(DEB_TREE)
	cp -R $(wildcard Makefile *.md client common conf docs packaging server) packaging/debian $(DEB_TREE)
	cd $(DEB_TREE) && $(BUILD_PACKAGES)
	lintian --fail-on error,warning $(BUILD)/deb/*.changes
	@ls $(BUILD)/deb/*.deb
