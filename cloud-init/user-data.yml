#cloud-config
# Fetches haler, verifies it, sets its schedule and converges once. Edit the two files below, or have the
# OpenTofu module in this folder fill them in. Anyone on the node, and many in the cloud account, can read this.
write_files:
  # One line for each architecture: its name as `uname -m` has it, the binary's SHA-256, and its URL.
  - path: /etc/haler/release
    permissions: "0644"
    content: |
      x86_64 0000000000000000000000000000000000000000000000000000000000000000 https://files.example.com/haler-0.1.0-x86_64
  # The keys are the long flags of `haler install`, with _ for -.
  - path: /etc/haler/config.yml
    permissions: "0600"
    content: |
      url: https://git.example.com/infra.git
      checkout: "v1.*"
      node_type: web
      env: prod
      every: 30m
      identity_command: aws ssm get-parameter --with-decryption --output text --query Parameter.Value --name /haler/web-prod
runcmd:
  - - sh
    - -euc
    - |
      release=$(grep "^$(uname -m) " /etc/haler/release) || { echo "haler: no release for $(uname -m)" >&2; exit 1; }
      release=${release#* }
      sum=${release%% *} url=${release#* }
      download=$(mktemp /usr/local/bin/.haler.XXXXXX)
      trap 'rm -f "$download"' EXIT
      fetch() {
        if command -v curl >/dev/null; then
          curl --fail --silent --show-error --location --max-time 300 --output "$download" --url "$url"
        else
          wget --no-verbose --tries 1 --timeout 60 --output-document "$download" -- "$url"
        fi
      }
      for pause in 2 5 10 20 40; do fetch && break; sleep "$pause"; done
      echo "$sum  $download" | sha256sum --check --quiet
      chmod 755 "$download"
      mv "$download" /usr/local/bin/haler
      /usr/local/bin/haler install --now
