# Tests of batond as an installed service.

.PHONY: run/installing
check: run/installing
run/installing: all man
	+$(call run_suite,service/install) tests/service/installing.sh $(MAKE) --no-print-directory

# Debian's promtool comes with a server that installing would start, so it is only unpacked.
run/system/test_operator run/system/test_monitoring: $(BUILD)/promtool
$(BUILD)/promtool:
	rm -rf $@.partial && mkdir -p $@.partial
	cd $@.partial && '$(CURDIR)/packaging/fetch-package.sh' prometheus
	mv $@.partial/usr/bin/promtool $@ && rm -rf $@.partial

.PHONY: run/monitoring
check: run/monitoring
run/monitoring: $(BUILD)/promtool
	$(call run_suite,service/alerts) $(BUILD)/promtool test rules tests/service/alerts_test.yml

# The two targets below run as root, each in a temporary Debian container.

DEBIAN_SUITE ?= $(shell . /etc/os-release && echo $$VERSION_CODENAME)
SYSTEMD_IMAGE ?= $(BUILD)/systemd/image
KUBERNETES_IMAGE ?= $(BUILD)/kubernetes/image
KUBERNETES_TOOLS ?= $(BUILD)/kubernetes/tools
require_root = test "$$(id -u)" = 0 || { echo '$@ boots a container, and needs root.' >&2; exit 1; }

$(SYSTEMD_IMAGE): IMAGE_PACKAGES := systemd,dbus,procps,redis-tools,libev4,libinih1,libjansson4,libmicrohttpd12,libhiredis0.14,libwslay1,libhttp-parser2.9,libsodium-dev
$(KUBERNETES_IMAGE): IMAGE_PACKAGES := containerd,runc,iptables,iproute2,busybox-static,redis-tools,openssl,jq,libsodium23
$(SYSTEMD_IMAGE) $(KUBERNETES_IMAGE):
	rm -rf $@.partial && mkdir -p $@.partial
	debootstrap --variant=minbase --include=$(IMAGE_PACKAGES) $(DEBIAN_SUITE) $@.partial >/dev/null
	mv $@.partial $@

# `make test-systemd`: the packages under a real systemd, and the upgrade from the last release.

RELEASED_REVISION := f05a7ca
RELEASED_PACKAGES := $(BUILD)/systemd/$(RELEASED_REVISION)

$(RELEASED_PACKAGES):
	rm -rf $@.partial && mkdir -p $@.partial/baton
	git archive $(RELEASED_REVISION) | tar -x -C $@.partial/baton
	cd $@.partial/baton && cp -R packaging/debian . && $(BUILD_PACKAGES)
	mv $@.partial $@

.PHONY: test-systemd
test-systemd:
	$(require_root)
	packaging/install-deps.sh systemd
	$(MAKE) deb
	$(MAKE) $(SYSTEMD_IMAGE) $(RELEASED_PACKAGES)
	tests/service/under-systemd.sh $(SYSTEMD_IMAGE) $(BUILD)/deb $(RELEASED_PACKAGES)

# `make test-kubernetes`: the image and the chart on a rootless Kubernetes.

$(KUBERNETES_TOOLS):
	@command -v micromamba >/dev/null || { echo 'Kubernetes comes from conda-forge: install micromamba.' >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge \
	    $(patsubst %,kubernetes-%=1.34,server node client) kubernetes-helm etcd cni-plugins

.PHONY: test-kubernetes
test-kubernetes:
	$(require_root)
	packaging/install-deps.sh kubernetes
	$(MAKE) image $(KUBERNETES_IMAGE) $(KUBERNETES_TOOLS) $(BUILD)/baton
	tests/service/kubernetes/boot.sh $(KUBERNETES_IMAGE) $(KUBERNETES_TOOLS) $(IMAGE_ARCHIVE) $(BUILD)/baton
