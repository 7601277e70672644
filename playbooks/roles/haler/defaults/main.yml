# Nobody can log in to mend haler, so each change is tried before it takes effect. What is empty here is left alone.

# The binary for each architecture: {x86_64: {url: "https://...", sha256: "..."}}
haler_release: {}
haler_path: /usr/local/bin/haler

# The settings to change in the config file; null removes one: {checkout: "v1.*", every: 30m}
haler_settings: {}
haler_config: /etc/haler/config.yml

# The lines of an allowed-signers file, which the node then requires.
# To change keys, add the new one, sign with it, then drop the old one.
haler_signers: []
haler_signers_path: /etc/haler/allowed_signers
