- name: Hash the installed binary
  ansible.builtin.stat:
    path: "{{ haler_path }}"
    checksum_algorithm: sha256
    get_mime: false
  register: haler_installed

- name: Replace it
  when: haler_installed.stat.checksum | default('') != release.sha256
  vars:
    release: "{{ haler_release[ansible_facts.architecture] }}"
    candidate: "{{ haler_path }}.new"
  block:
    - name: Fetch the new binary
      ansible.builtin.get_url:
        url: "{{ release.url }}"
        checksum: "sha256:{{ release.sha256 }}"
        dest: "{{ candidate }}"
        mode: "0755"

    - name: See that it reads the node's state, and can pull
      ansible.builtin.command:
        cmd: "{{ candidate | quote }} {{ item }} --config {{ haler_config | quote }}"
      loop: [history, "{{ haler_trial }}"]
      changed_when: false

    # It is written beside the old one and renamed, so the run in progress carries on.
    - name: Put it in place
      ansible.builtin.copy:
        src: "{{ candidate }}"
        dest: "{{ haler_path }}"
        remote_src: true
        mode: "0755"
      when: not ansible_check_mode
  always:
    - name: Remove the download
      ansible.builtin.file:
        path: "{{ candidate }}"
        state: absent
