# Renders user-data.yml with a node's settings. It needs no provider.

terraform {
  required_version = ">= 1.3"
}

locals {
  settings = merge(var.settings, {
    for key, value in {
      url              = var.repository
      checkout         = var.checkout
      node_type        = var.node_type
      env              = var.env
      every            = var.every
      identity_command = var.identity_command
    } : key => value if value != null
  })

  files = concat(
    [
      {
        path        = "/etc/haler/release"
        permissions = "0644"
        content     = join("", [for machine, binary in var.release : "${machine} ${binary.sha256} ${binary.url}\n"])
      },
      {
        path        = "/etc/haler/config.yml"
        permissions = "0600"
        content     = yamlencode(local.settings)
      },
    ],
    var.inline_identity == null ? [] : [
      {
        path        = "/etc/haler/identity"
        permissions = "0600"
        content     = var.inline_identity
      },
    ],
  )
}

output "user_data" {
  description = "The cloud-config document for a node of this type and environment."
  value       = "#cloud-config\n${yamlencode(merge(yamldecode(file("${path.module}/user-data.yml")), { write_files = local.files }))}"

  precondition {
    condition     = var.identity_command == null || var.inline_identity == null
    error_message = "Give identity_command or inline_identity, not both."
  }
}
