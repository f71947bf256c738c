# `make image`: an OCI archive of batond and batonctl, built without a container engine or root.

IMAGE_NAME ?= localhost/batond:$(VERSION)
IMAGE_ARCHIVE = $(BUILD)/batond-$(VERSION).oci.tar

.PHONY: image
image:
	packaging/install-deps.sh build image
	$(MAKE) $(BUILD)/batond $(BUILD)/batonctl
	$(call step,IMAGE,$(IMAGE_ARCHIVE))
	packaging/container/build-image.sh $(BUILD) $(IMAGE_NAME) $(IMAGE_ARCHIVE)
