variable "release" {
  description = "The haler binary for each architecture, by the name that `uname -m` prints."
  type        = map(object({ url = string, sha256 = string }))

  validation {
    condition = alltrue([
      for machine, binary in var.release : can(regex("^\\w+ [0-9a-f]{64} \\S+$", "${machine} ${binary.sha256} ${binary.url}"))
    ])
    error_message = "Each release needs a SHA-256 of 64 lower-case hexadecimal digits, and a URL without spaces."
  }
}

variable "repository" {
  description = "The git repository of playbooks."
  type        = string
}

variable "checkout" {
  description = "A tag, or a range of tags such as \"v1.*\"."
  type        = string
}

variable "node_type" {
  description = "What the node is for, such as web or db."
  type        = string
}

variable "env" {
  description = "The node's environment, such as dev or prod."
  type        = string
}

variable "every" {
  description = "The time between runs."
  type        = string
  default     = "30m"
}

variable "identity_command" {
  description = "A shell command that prints the node's age key. It runs whenever a secret is needed."
  type        = string
  default     = null
}

variable "inline_identity" {
  description = "The age key itself. Whoever can read the user data or the state can then read the node's secrets."
  type        = string
  default     = null
}

variable "settings" {
  description = "More keys for haler's config file, such as allowed_signers or metrics_file."
  type        = any
  default     = {}
}
