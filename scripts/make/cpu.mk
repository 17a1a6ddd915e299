# The CPU's passes are also compiled once for each element width. The Makefile's own rule gives 32
# bits. Weighted passes add 64, and those that accept integers add 8, 16 and 64.
directory_objects = $(call objects,$(foreach isa,$(1),$(foreach bits,$(3),\
	$(addsuffix .$(isa)-$(bits),$(call find,kernels/cpu/vector/$(2),*.c)))))
width_objects = $(call directory_objects,$(1),real,64) $(call directory_objects,$(1),any,8 16 64)
WIDTH_OBJECTS := $(call width_objects,$(ISAS))

LIBRARY_OBJECTS += $(WIDTH_OBJECTS)
$(BUILD)/libhalotile.a $(BUILD)/libhalotile.so: $(WIDTH_OBJECTS)

define width_rule
$$(BUILD)/obj/%.c.$(1)-$(2).o: %.c $$(BUILD)/c.flags
	$$(call run,CC,$$(CC) $$(C_FLAGS) $$(VECTOR_FLAGS) $$(ISA_FLAGS_$(1)) -DHT_ISA=$(1) -DHT_BITS=$(2) -c $$< -o $$@)
endef
$(foreach isa,$(ISAS) emulated,$(foreach bits,8 16 64,$(eval $(call width_rule,$(isa),$(bits)))))

# Only test_kernels links these: the kernels with the vector width of AVX-512, in portable code.
ISA_FLAGS_emulated := -DHT_EMULATED_VECTOR_BYTES=64 -O1 -Wno-psabi
$(eval $(call isa_rule,emulated))
$(BUILD)/tests/libemulated.a: $(call objects,$(VECTOR_SOURCES:=.emulated)) $(call width_objects,emulated)
	$(call run,AR,rm -f $@ && $(AR) qcs $@ $^)

# Nothing refers to the groups in tests/c/kernels, so an archive would omit them.
$(BUILD)/tests/test_kernels: $(call objects,tests/c/test_kernels.c $(call find,tests/c/kernels,*.c)) \
		$(addprefix $(BUILD)/,tests/libsupport.a tests/libemulated.a libhalotile.a)
	$(call run,LINK,$(CC) $(LINK_FLAGS) $^ $(LIBS) -lcmocka -o $@)
