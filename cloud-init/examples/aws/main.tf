# A web node and a db node on AWS. Each reads its own age key, and no other, from the Parameter Store:
#
#   aws ssm put-parameter --type SecureString --name /haler/web-prod --value file://web-prod.key
#
# The keys never pass through OpenTofu, so they are in neither its state nor the user data.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 5.0" }
  }
}

variable "release" { type = map(object({ url = string, sha256 = string })) }
variable "repository" { type = string }
variable "subnet_id" { type = string }

variable "checkout" {
  type    = string
  default = "v1.*"
}

variable "env" {
  type    = string
  default = "prod"
}

locals {
  node_types = toset(["web", "db"])
}

# Amazon Linux comes with the `aws` program.
data "aws_ssm_parameter" "image" {
  name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
}

data "aws_caller_identity" "current" {}

module "haler" {
  source   = "../.."
  for_each = local.node_types

  release          = var.release
  repository       = var.repository
  checkout         = var.checkout
  node_type        = each.key
  env              = var.env
  identity_command = "aws ssm get-parameter --with-decryption --output text --query Parameter.Value --name /haler/${each.key}-${var.env}"
}

resource "aws_iam_role" "node" {
  for_each = local.node_types

  name = "haler-${each.key}-${var.env}"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "own_key" {
  for_each = aws_iam_role.node

  role = each.value.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = "ssm:GetParameter"
      Resource = "arn:aws:ssm:*:${data.aws_caller_identity.current.account_id}:parameter/haler/${each.key}-${var.env}"
    }]
  })
}

resource "aws_iam_instance_profile" "node" {
  for_each = aws_iam_role.node

  name = each.value.name
  role = each.value.name
}

resource "aws_instance" "node" {
  for_each   = local.node_types
  depends_on = [aws_iam_role_policy.own_key]

  ami                  = data.aws_ssm_parameter.image.insecure_value
  instance_type        = "t3.small"
  subnet_id            = var.subnet_id
  iam_instance_profile = aws_iam_instance_profile.node[each.key].name
  user_data            = module.haler[each.key].user_data
  tags                 = { Name = "${each.key}-${var.env}" }

  metadata_options {
    http_tokens = "required"
  }

  # A newer image is no reason to replace a node that keeps itself up to date.
  lifecycle {
    ignore_changes = [ami]
  }
}
